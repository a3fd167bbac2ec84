#include "agent/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/fatal.h"
#include "mux/protocol.h"
#include "util/clock.h"

/* The host's time is old when it arrives, so a guest that seems a little ahead is right. */
#define MAX_BEHIND_NS (2 * NS_PER_MS)
#define MAX_AHEAD_NS (2 * NS_PER_S)

static void set_clock(uint64_t ns)
{
	struct timespec time = {
		.tv_sec = (time_t)(ns / NS_PER_S),
		.tv_nsec = (long)(ns % NS_PER_S),
	};

	clock_settime(CLOCK_REALTIME, &time);
}

void identity_check_clock(uint64_t host_ns)
{
	int64_t ahead = clock_ns(CLOCK_REALTIME) - (int64_t)host_ns;

	if (ahead < -MAX_BEHIND_NS || ahead > MAX_AHEAD_NS)
		set_clock(host_ns);
}

static void reseed(const struct field *entropy)
{
	/* Kept open, so that a restore has less code to translate. */
	static int device = -1;
	struct {
		int bits, size;
		char bytes[64];
	} seed = { .size = (int)MIN(entropy->size, sizeof(seed.bytes)) };

	if (device < 0)
		device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	seed.bits = seed.size * 8;
	memcpy(seed.bytes, entropy->data, (size_t)seed.size);
	if (ioctl(device, RNDADDENTROPY, &seed) < 0 || ioctl(device, RNDRESEEDCRNG, 0) < 0)
		fatal("cannot reseed the random number generator");
}

void identity_renew(const struct record *hello)
{
	struct field field;

	set_clock(record_number(hello, TAG_TIME_NS));
	if (record_find(hello, TAG_ENTROPY, &field))
		reseed(&field);
	if (record_find(hello, TAG_HOST_NAME, &field) && sethostname(field.data, field.size) < 0)
		fatal("cannot set the host name");
}
