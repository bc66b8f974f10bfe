// SPDX-License-Identifier: GPL-2.0
/*
 * An Orin-like GPU for tests: the kernel's own devfreq and devfreq cooling on top of a made-up
 * clock, and a power sensor that follows it. The GPU is busy while /dev/fake-gpu is open.
 * The switches are in /sys/module/fake_orin/parameters.
 */
#include <linux/cpufreq.h>
#include <linux/delay.h>
#include <linux/devfreq.h>
#include <linux/devfreq_cooling.h>
#include <linux/fs.h>
#include <linux/hwmon.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/pm_opp.h>
#include <linux/prandom.h>
#include <linux/version.h>

#define BUS_MV 20000

static int sensor_errno;
module_param(sensor_errno, int, 0644);
MODULE_PARM_DESC(sensor_errno, "Fail every reading with this error, such as 11 or 61");

static bool sensor_nonsense;
module_param(sensor_nonsense, bool, 0644);
MODULE_PARM_DESC(sensor_nonsense, "Give currents that no module can draw");

static bool sensor_root_only;
module_param(sensor_root_only, bool, 0444);
MODULE_PARM_DESC(sensor_root_only, "Hide the sensor from users, as JetPack 5 does");

static unsigned int sensor_lag_ms;
module_param(sensor_lag_ms, uint, 0644);
MODULE_PARM_DESC(sensor_lag_ms, "Trail the true power, as a first-order filter of this time");

static unsigned int sensor_step_mw;
module_param(sensor_step_mw, uint, 0644);
MODULE_PARM_DESC(sensor_step_mw, "Count in steps of this size, with up to one step of noise");

static unsigned int switch_us;
module_param(switch_us, uint, 0644);
MODULE_PARM_DESC(switch_us, "Take this long over every change of clock");

static int clock_errno;
module_param(clock_errno, int, 0644);
MODULE_PARM_DESC(clock_errno, "Fail every change of clock with this error");

static bool clock_stuck;
module_param(clock_stuck, bool, 0644);
MODULE_PARM_DESC(clock_stuck, "Accept every change of clock, and make none");

static bool has_cpufreq;
module_param(has_cpufreq, bool, 0444);
MODULE_PARM_DESC(has_cpufreq, "Give the CPU a table of clocks, under the kernel's own cpufreq");

static unsigned int cpu_work_mw;
module_param(cpu_work_mw, uint, 0644);
MODULE_PARM_DESC(cpu_work_mw, "Draw this much more on the CPU's rail, if its top clock is allowed");

#define CPU_TOP_KHZ 2201600

static struct cpufreq_frequency_table cpu_table[] = {
	{ .frequency = 729600 },  { .frequency = 1036800 },	{ .frequency = 1344000 },
	{ .frequency = 1651200 }, { .frequency = CPU_TOP_KHZ }, { .frequency = CPUFREQ_TABLE_END },
};
static unsigned int cluster_khz = CPU_TOP_KHZ;

static int init_cpu(struct cpufreq_policy *policy)
{
	cpufreq_generic_init(policy, cpu_table, 100000);
	return 0;
}

static int set_cpu_clock(struct cpufreq_policy *policy, unsigned int index)
{
	cluster_khz = cpu_table[index].frequency;
	return 0;
}

static unsigned int get_cpu_clock(unsigned int cpu)
{
	return cluster_khz;
}

static struct cpufreq_driver cpu_driver = {
	.name = "fake-orin",
	.init = init_cpu,
	.verify = cpufreq_generic_frequency_table_verify,
	.target_index = set_cpu_clock,
	.get = get_cpu_clock,
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 15, 0)
	.attr = cpufreq_generic_attr,
#endif
};

static const unsigned long table_hz[] = {
	306000000, 408000000, 510000000,  612000000,  714000000,  816000000,
	918000000, 1020000000, 1122000000, 1224000000, 1300500000,
};
static const char *const rails[] = { "VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0" };

static unsigned long clock_hz = 306000000;
static atomic_t users;
static struct rnd_state noise;

static unsigned int load_permille(void)
{
	return atomic_read(&users) ? 990 : 0;
}

/* 3 W a rail, and on a busy GPU's another 10 W x GHz^3. */
static long rail_mw(int rail)
{
	unsigned long mhz = clock_hz / 1000000;

	if (rail == 1 && has_cpufreq)
		return 3000 + (u64)cpu_work_mw * cpufreq_quick_get_max(0) / CPU_TOP_KHZ;
	return 3000 + (rail == 0 && load_permille() ? mhz * mhz * mhz / 100000 : 0);
}

/* The first rail as the sensor has it. Call this before the true power changes. */
static long catch_up_mw(void)
{
	static DEFINE_MUTEX(lock);
	static s64 lagged_nw, until_ms;
	s64 lag_ms = sensor_lag_ms, true_nw = rail_mw(0) * 1000000, now_ms;
	long mw;

	mutex_lock(&lock);
	now_ms = ktime_to_ms(ktime_get());
	if (now_ms - until_ms >= 20 * lag_ms) {
		lagged_nw = true_nw;
		until_ms = now_ms;
	}
	for (; until_ms < now_ms; until_ms++)
		lagged_nw += (true_nw - lagged_nw) / lag_ms;
	mw = lagged_nw / 1000000;
	mutex_unlock(&lock);
	return mw;
}

static long sensor_mw(int rail)
{
	long mw = rail ? rail_mw(rail) : catch_up_mw(), step = sensor_step_mw;

	if (!step)
		return mw;
	mw += prandom_u32_state(&noise) % (2 * step) - step;
	return DIV_ROUND_CLOSEST(mw, step) * step;
}

static int set_clock(struct device *dev, unsigned long *hz, u32 flags)
{
	struct dev_pm_opp *point;

	if (clock_errno)
		return -clock_errno;
	point = devfreq_recommended_opp(dev, hz, flags);
	if (IS_ERR(point))
		return PTR_ERR(point);
	dev_pm_opp_put(point);
	if (switch_us && clock_hz != *hz)
		usleep_range(switch_us, switch_us);
	catch_up_mw();
	if (!clock_stuck)
		clock_hz = *hz;
	return 0;
}

static int get_clock(struct device *dev, unsigned long *hz)
{
	*hz = clock_hz;
	return 0;
}

static int get_status(struct device *dev, struct devfreq_dev_status *status)
{
	status->busy_time = load_permille();
	status->total_time = 1000;
	status->current_frequency = clock_hz;
	return 0;
}

static struct devfreq_dev_profile profile = {
	.initial_freq = 306000000,
	.polling_ms = 25,
	.timer = DEVFREQ_TIMER_DELAYED,
	.target = set_clock,
	.get_cur_freq = get_clock,
	.get_dev_status = get_status,
};

static ssize_t load_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%u\n", load_permille());
}
static DEVICE_ATTR_RO(load);

static struct attribute *gpu_attrs[] = { &dev_attr_load.attr, NULL };
ATTRIBUTE_GROUPS(gpu);

static umode_t sensor_mode(const void *data, enum hwmon_sensor_types type, u32 attr, int channel)
{
	return sensor_root_only ? 0400 : 0444;
}

static int sensor_read(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
		       long *value)
{
	if (sensor_errno)
		return -sensor_errno;
	if (type == hwmon_in)
		*value = BUS_MV;
	else
		*value = sensor_nonsense ? INT_MAX : sensor_mw(channel) * 1000 / BUS_MV;
	return 0;
}

static int sensor_label(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
			const char **label)
{
	*label = rails[channel - 1];
	return 0;
}

static const struct hwmon_ops sensor_ops = {
	.is_visible = sensor_mode,
	.read = sensor_read,
	.read_string = sensor_label,
};

/* hwmon counts voltages from 0 and currents from 1, so the first voltage is a placeholder. */
static const struct hwmon_channel_info *sensor_channels[] = {
	HWMON_CHANNEL_INFO(in, HWMON_I_INPUT, HWMON_I_INPUT | HWMON_I_LABEL,
			   HWMON_I_INPUT | HWMON_I_LABEL, HWMON_I_INPUT | HWMON_I_LABEL),
	HWMON_CHANNEL_INFO(curr, HWMON_C_INPUT, HWMON_C_INPUT, HWMON_C_INPUT),
	NULL,
};

static const struct hwmon_chip_info sensor = { .ops = &sensor_ops, .info = sensor_channels };

static void remove_points(void *dev)
{
	dev_pm_opp_remove_all_dynamic(dev);
}

static void remove_cooler(void *cooler)
{
	devfreq_cooling_unregister(cooler);
}

static int gpu_probe(struct platform_device *gpu)
{
	struct device *dev = &gpu->dev;
	struct thermal_cooling_device *cooler;
	struct devfreq *devfreq;
	int error = devm_add_action(dev, remove_points, dev);
	int i;

	for (i = 0; !error && i < ARRAY_SIZE(table_hz); i++)
		error = dev_pm_opp_add(dev, table_hz[i], 0);
	if (error)
		return error;
	devfreq = devm_devfreq_add_device(dev, &profile, DEVFREQ_GOV_SIMPLE_ONDEMAND, NULL);
	if (IS_ERR(devfreq))
		return PTR_ERR(devfreq);
	/* State N caps the clock N steps under the top, by a PM QoS request of its own. */
	cooler = devfreq_cooling_register(devfreq);
	if (IS_ERR(cooler))
		return PTR_ERR(cooler);
	error = devm_add_action_or_reset(dev, remove_cooler, cooler);
	if (error)
		return error;
	return PTR_ERR_OR_ZERO(
		devm_hwmon_device_register_with_info(dev, "ina3221", NULL, &sensor, NULL));
}

static struct platform_driver driver = {
	.driver = { .name = "17000000.gpu", .dev_groups = gpu_groups },
};

static int start_work(struct inode *inode, struct file *file)
{
	catch_up_mw();
	atomic_inc(&users);
	return 0;
}

static int end_work(struct inode *inode, struct file *file)
{
	catch_up_mw();
	atomic_dec(&users);
	return 0;
}

static const struct file_operations work_ops = {
	.owner = THIS_MODULE,
	.open = start_work,
	.release = end_work,
};

static struct miscdevice work = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "fake-gpu",
	.fops = &work_ops,
	.mode = 0666,
};

static struct platform_device *device;

static int __init fake_orin_init(void)
{
	int error = misc_register(&work);

	if (error)
		return error;
	prandom_seed_state(&noise, 1);
	device = platform_create_bundle(&driver, gpu_probe, NULL, 0, NULL, 0);
	if (IS_ERR(device))
		misc_deregister(&work);
	else if (has_cpufreq)
		has_cpufreq = !cpufreq_register_driver(&cpu_driver);
	return PTR_ERR_OR_ZERO(device);
}
module_init(fake_orin_init);

static void __exit fake_orin_exit(void)
{
	if (has_cpufreq)
		cpufreq_unregister_driver(&cpu_driver);
	platform_driver_unregister(&driver);
	platform_device_unregister(device);
	misc_deregister(&work);
}
module_exit(fake_orin_exit);

MODULE_DESCRIPTION("An Orin-like GPU and power sensor for jetgov's tests");
MODULE_LICENSE("GPL");
