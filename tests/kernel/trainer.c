// A job that keeps the fake GPU busy, and reports steps whose length follows the clock. It talks
// to JETGOV_SOCKET, else to the service, and trains on whether or not anyone listens.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CYCLES_A_STEP 4e7

static void report(int governor, const char *line)
{
	send(governor, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static double clock_hz(void)
{
	FILE *file = fopen("/sys/class/devfreq/17000000.gpu/cur_freq", "r");
	double hz;

	if (!file || fscanf(file, "%lf", &hz) != 1)
		exit(1);
	fclose(file);
	return hz;
}

int main(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int governor = socket(AF_UNIX, SOCK_STREAM, 0);

	if (open("/dev/fake-gpu", O_RDONLY) < 0)
		return 1;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s",
		 getenv("JETGOV_SOCKET") ?: "/run/jetgov/jetgov.sock");
	connect(governor, (struct sockaddr *)&address, sizeof(address));
	report(governor, "{\"event\":\"start\",\"workload\":{\"architecture\":\"decoder\"}}\n");
	for (;;) {
		usleep(CYCLES_A_STEP / clock_hz() * 1e6);
		report(governor, "{\"event\":\"step\",\"tokens\":100}\n");
	}
}
