# Checks of the packaged unit under systemd.

serve() {
    : >service.log
    systemctl start jetgov
}

service_pid() { systemctl show --property MainPID --value jetgov; }

check_a_job_reports_to_the_hardened_unit() {
    serve
    must said '^Seccomp:.2' "/proc/$(service_pid)/status"
    must said '^NoNewPrivs:.1' "/proc/$(service_pid)/status"
    must said ' /sys ro,' "/proc/$(service_pid)/mountinfo"
    as ada sh -c 'echo $$ >job; exec trainer' &
    await limits_are 510 510
    kill -9 "$(cat job)"
    is_free
}

check_only_the_group_goes_through_the_unit() {
    serve
    as ada jetgov run --strict --fixed 612MHz -- cat $gpu/min_freq >out.log
    must said '^612000000$' out.log
    as bob jetgov run --fixed 612MHz -- cat $gpu/min_freq >out.log 2>jetgov.log
    must said '^306000000$' out.log
    must said 'join its group'
    is_free
}

check_a_member_collects_from_a_root_only_sensor() {
    rmmod fake_orin
    insmod /tests/fake_orin.ko sensor_root_only=1
    nvpmodel 2 612
    as ada jetgov status --json >out.log 2>jetgov.log
    must json power_w null
    must said 'cannot read the power sensors'
    serve
    as ada jetgov collect --end-job --out mine.csv $quick -- trainer
    must test "$(rows) $(stat -c %U mine.csv)" = '5 ada'
    must limits_are 306 612
}

check_a_member_self_tests_a_quick_root_only_sensor() {
    rmmod fake_orin
    insmod /tests/fake_orin.ko sensor_root_only=1 sensor_lag_ms=120 sensor_step_mw=400
    serve
    as ada jetgov doctor --json --self-test --window 1s -- trainer >out.log 2>jetgov.log
    must measured sensor_lag_s 0.1 0.14
    must measured switch_s 0 0.01
    must said "lag is .*, outside the simulator's" out.log
    is_free
}

# 20 W allow 918 MHz, and at times the next.
check_a_standing_budget_caps_work_that_has_no_lease() {
    printf '%s\n' 'power_budget = "20W"' 'power_budget_always = true' >/etc/jetgov/config.toml
    switch sensor_lag_ms 430
    serve
    within 20 limits_are 306 918 3</dev/fake-gpu
    systemctl stop jetgov
    is_free
}

cpu_max_is() { read -r khz </sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq && [ "$khz" "$@" ]; }

# With the GPU at its lowest clock, the CPU's work makes 19.3 W.
check_a_budget_caps_the_cpu_last_and_a_crash_frees_it() {
    rmmod fake_orin
    insmod /tests/fake_orin.ko has_cpufreq=1 cpu_work_mw=10000 sensor_lag_ms=430
    serve
    as ada jetgov limit --power-budget 17W >out.log
    within 20 cpu_max_is -lt 2201600 3</dev/fake-gpu
    must limits_are 306 306
    switch cpu_work_mw 0
    await cpu_max_is = 2201600
    switch cpu_work_mw 10000
    await cpu_max_is -lt 2201600
    kill -9 "$(service_pid)"
    await said 'restored policy0 to 729.6 to 2201.6' service.log
    await cpu_max_is -lt 2201600
    systemctl stop jetgov
    must cpu_max_is = 2201600
    is_free
}

check_a_limit_needs_the_group_and_is_back_within_a_second_of_a_crash() {
    serve
    must_not as bob jetgov limit --max-clock 612MHz 2>jetgov.log
    must said 'jetgov group'
    as ada jetgov limit --max-clock 714MHz >out.log
    must limits_are 306 714
    read_time
    killed_at=$now
    kill -9 "$(service_pid)"
    await said 'restored 17000000.gpu' service.log
    await limits_are 306 714
    read_time
    echo "back after $(((now - killed_at) * 10)) ms" >>figures
    must test $((now - killed_at)) -lt 100
    systemctl stop jetgov
    is_free
}

# The job does not reconnect, so the limits stay back; the next check has one that does.
check_sigkill_to_the_unit() {
    serve
    trainer &
    job=$!
    await limits_are 510 510
    kill -9 "$(service_pid)"
    within 1 limits_are 306 1300
    await said 'restored 17000000.gpu' service.log
    must job_lives
}

check_run_outlasts_a_crash_and_a_stop_of_the_unit() {
    serve
    start trainer as ada jetgov run --fixed 612MHz
    kill -ABRT "$(service_pid)"
    await said 'restored 17000000.gpu' service.log
    await limits_are 612 612
    systemctl stop jetgov
    must limits_are 306 1300
    systemctl start jetgov
    await limits_are 612 612
    finish
    is_free
}

check_a_reload_keeps_the_job_and_refuses_a_bad_config() {
    serve
    trainer &
    await limits_are 510 510
    before=$(service_pid)
    echo 'fixed = "918MHz"' >/etc/jetgov/config.toml
    systemctl reload jetgov
    await limits_are 918 918
    echo 'fixd = "306MHz"' >/etc/jetgov/config.toml
    must_not systemctl reload jetgov
    must test "$(service_pid)" = "$before"
    must limits_are 918 918
}

check_the_node_comes_late_vanishes_and_returns() {
    rmmod fake_orin
    serve
    start 'sleep 1000' as ada jetgov run --fixed 612MHz
    must said 'no GPU devfreq node'
    insmod /tests/fake_orin.ko
    await limits_are 612 612
    rmmod fake_orin
    await said 'not back yet' service.log
    insmod /tests/fake_orin.ko
    await limits_are 612 612
    finish
    is_free
}
