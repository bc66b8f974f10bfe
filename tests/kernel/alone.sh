# Checks of jetgov without its service.

check_status_reads_the_kernels_files() {
    as bob jetgov status --json >out.log
    must json gpu_hz 306000000
    must json power_w 9.0
    must json power_mode '"MAXN"'
}

check_run_pins_a_busy_gpu_and_frees_it() {
    start trainer jetgov run --fixed 612MHz
    must limits_are 612 612
    await runs_at 612
    finish
    is_free
}

check_an_idle_gpu_is_capped_and_pinned_again_for_work() {
    start 'sleep 1000' jetgov run --fixed 612MHz
    must limits_are 612 612
    within 4 limits_are 306 612
    await runs_at 306
    within 2 limits_are 612 612 3</dev/fake-gpu
    finish
    is_free
}

check_a_pin_that_the_job_writes_back_is_taken_off() {
    jetgov run --fixed 612MHz -- sh -ec "exec 3</dev/fake-gpu
        saved=\$(cat $gpu/min_freq)
        echo 1300500000 | tee $gpu/max_freq >$gpu/min_freq
        sleep 2
        echo \$saved | tee $gpu/min_freq >$gpu/max_freq" 2>jetgov.log
    must said 'another program'
    is_free
}

# jetgov assumes a lag of 0.43 s. The trainer's steps take 4.25 times as long at the lowest clock.
check_the_self_test_finds_the_sensors_lag() {
    switch sensor_lag_ms 700
    switch sensor_step_mw 200
    switch switch_us 12000
    jetgov doctor --json --self-test --snapshot saved -- trainer >out.log 2>jetgov.log
    must measured sensor_lag_s 0.67 0.73
    must measured sensor_step_w 0.19 0.21
    must measured sensor_noise_w 0.1 0.16
    must measured switch_s 0.011 0.02
    must measured speed_ratio 4 4.3
    must measured idle_pinned_w 8.9 9.1
    must test "$(grep -c '"verdict": "followed"' saved/self-test.json)" = 11
    must_not pidof trainer
    is_free
}

check_sudo_runs_the_job_as_the_user() {
    SUDO_UID=1000 SUDO_GID=1000 jetgov run --strict --fixed 714MHz -- sh -c "id -nG; cat $gpu/min_freq" >out.log
    must said '^ada jetgov$' out.log
    must said '^714000000$' out.log
    is_free
}

check_a_user_is_told_what_it_takes_and_the_job_runs() {
    as ada jetgov run -- touch ran 2>jetgov.log
    must test -e ran
    must said 'needs the service.* or sudo'
    must_not as ada jetgov run --strict -- touch strict
    must_not as ada jetgov collect --out mine.csv -- touch collected
    must test ! -e strict -a ! -e collected
    is_free
}

# The wall clock goes back to 1970 and ahead to 2037 on the way.
check_collect_measures_the_sensors_power_while_the_wall_clock_jumps() {
    start trainer jetgov collect --end-job --out mine.csv $quick
    await has_rows 2
    date -s @86400
    await has_rows 6
    date -s @2130000000
    wait "$jetgov"
    is_free
    must test "$(rows)" = 12
    awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
        { hz = $column["gpu_hz"]; ghz = hz == "auto" ? 1.3 : hz / 1e9; time = $column["time_s"]
          power = $column["energy_j"] / time / (9 + 10 * ghz * ghz * ghz)
          step = time / $column["steps"] / (0.04 / ghz)
          if (power < 0.98 || power > 1.02 || step < 0.9 || step > 1.2) { print; exit 1 } }' mine.csv
    jetgov train mine.csv --out mine.json
}

check_sigkill_to_run() {
    start trainer jetgov run --fixed 612MHz
    kill -9 "$jetgov"
    within 1 limits_are 306 1300
    must job_lives
}

check_restore_repairs_what_a_kill_of_everything_left() {
    echo 408000000 >$gpu/min_freq
    start trainer jetgov run --fixed 612MHz
    await pidof clock-guardian
    # The guardian goes first.
    kill -9 $(pidof clock-guardian) "$jetgov" "$job"
    wait "$jetgov" || true
    must limits_are 612 612
    must_not as bob jetgov restore
    jetgov restore
    must limits_are 408 1300
}

check_started_while_hot() {
    for clock in 408 510 816; do
        heat 8
        jetgov run --fixed ${clock}MHz -- true
        heat 0
        must limits_are 306 1300
    done
    is_free
}

check_started_while_hot_in_a_capped_mode() {
    nvpmodel 3 816
    heat 8
    start trainer jetgov run --fixed 1224MHz
    heat 0
    await limits_are 816 816
    finish
    must limits_are 306 816
}

check_the_owners_max_outlasts_heat_above_and_beneath_it() {
    echo 714000000 >$gpu/max_freq
    for state in 1 6 8; do
        heat $state
        start trainer jetgov run --fixed 1224MHz
        if [ $state = 1 ]; then must limits_are 714 714; else must said 'let the board cool'; fi
        finish
        heat 0
        must limits_are 306 714
    done
}

check_heat_during_a_job_is_not_taken_for_another_program() {
    for ending in finish 'kill -9 $jetgov $job'; do
        start trainer jetgov run --fixed 816MHz
        heat 8
        await runs_at 510
        sleep 1
        eval "$ending"
        await test ! -e /run/jetgov/journal.json
        heat 0
        is_free
        must_not said 'another program'
    done
}

check_a_lower_max_leaves_no_hidden_min() {
    start 'sleep 1000' jetgov run --fixed 816MHz
    echo 510000000 >$gpu/max_freq
    await limits_are 306 510
    finish
    must limits_are 306 510
    must said 'another program'
    echo 0 >$gpu/max_freq
    is_free
}

check_the_power_modes_cap_holds() {
    nvpmodel 2 612
    start trainer jetgov run --fixed 1224MHz
    must limits_are 612 612
    finish
    must limits_are 306 612
}

check_a_job_goes_on_within_a_new_power_mode() {
    start trainer jetgov run --fixed 816MHz
    nvpmodel 2 612
    await said 'ungoverned'
    await limits_are 612 612
    finish
    must limits_are 306 612
}

# Only the files' times show these writes, as they leave the limits as they are.
check_a_program_that_keeps_writing_is_not_fought() {
    start trainer jetgov run --fixed 612MHz
    for _ in 1 2 3 4 5 6 7 8; do
        echo 306000000 >$gpu/min_freq
        echo 1020000000 >$gpu/max_freq
        sleep 1
    done
    must_not said 'governing again'
    await limits_are 612 612
    finish
    must limits_are 306 1020
}

check_jetson_clocks_is_left_in_force() {
    start trainer jetgov run --fixed 612MHz
    echo 1300500000 | tee $gpu/max_freq >$gpu/min_freq
    await said 'another program'
    finish
    must limits_are 1300 1300
}

# sysfs refuses a file without write permission even to root. The first write of a pin works here.
check_a_refused_write_is_undone() {
    chmod 444 $gpu/max_freq
    jetgov run --fixed 612MHz -- touch ran 2>jetgov.log
    must test -e ran
    must said 'cannot write .*max_freq'
    is_free
}

check_a_read_only_sysfs_is_explained() {
    unshare -m sh -ec 'mount -o remount,bind,ro /sys; jetgov run --fixed 612MHz -- touch ran' 2>jetgov.log
    must test -e ran
    must said 'outside the container'
    must_not unshare -m sh -ec 'mount -o remount,bind,ro /sys; jetgov run --strict -- touch strict'
    must test ! -e strict
    is_free
}

check_a_clock_that_does_not_change_is_marked() {
    for fault in clock_stuck clock_errno; do
        switch $fault 1
        start trainer jetgov run --json --fixed 612MHz
        sleep 3
        finish
        must said '"pin"' out.log
        switch $fault 0
        is_free
    done
}

check_a_failing_sensor_gives_no_figure() {
    for fault in 'sensor_errno 11' 'sensor_errno 61' 'sensor_nonsense 1'; do
        switch sensor_errno 0
        switch $fault
        jetgov run --json --strict -- true >out.log
        must json energy_j null
        must_not jetgov collect --out mine.csv -- touch started 2>jetgov.log
        must said "energy can't be measured.*hwmon"
    done
    must test ! -e started
    is_free
}

check_a_sensor_that_fails_during_a_sweep_spoils_no_row() {
    nvpmodel 2 612
    start trainer jetgov collect --end-job --out mine.csv --repeats 2 --warm-up 0s --settle 150ms --window 300ms
    await has_rows 1
    switch sensor_errno 11
    await said 'gave no readings'
    switch sensor_errno 0
    wait "$jetgov"
    must limits_are 306 612
    awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
        $column["marks"] == "" && $column["energy_j"] / $column["time_s"] < 9 { print; exit 1 }' mine.csv
}

check_no_clock_is_set_while_run_is_full() {
    mkdir /run/jetgov
    mount -t tmpfs -o size=16k,mode=755 small /run/jetgov
    fill /run/jetgov
    start trainer jetgov run --fixed 612MHz
    must said 'without a journal'
    must limits_are 306 1300
    rm /run/jetgov/filler
    await limits_are 612 612
    finish
    is_free
}

check_the_clock_is_put_back_although_run_has_filled() {
    mkdir /run/jetgov
    mount -t tmpfs -o size=16k,mode=755 small /run/jetgov
    start 'sleep 1000' jetgov run --fixed 612MHz
    must limits_are 612 612
    fill /run/jetgov
    kill -9 "$jetgov"
    is_free
}

# The long name makes a row of 1 KiB, so that a few fill the file's last page.
check_a_full_disk_loses_no_row_and_the_sweep_resumes() {
    mount -t tmpfs -o size=64k small /mnt
    sweep="jetgov collect --end-job --out /mnt/mine.csv --workload $(printf %01000d 0) $quick"
    start trainer $sweep
    await has_rows 1 /mnt/mine.csv
    fill /mnt
    await said 'The job runs on'
    must limits_are 306 1300
    finish
    cp /mnt/mine.csv kept.csv
    rm /mnt/filler
    $sweep -- trainer
    must test "$(rows /mnt/mine.csv)" = 12
    head -n "$(wc -l <kept.csv)" /mnt/mine.csv | cmp - kept.csv
}
