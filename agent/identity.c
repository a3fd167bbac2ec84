#include "agent/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include "agent/fatal.h"
#include "mux/protocol.h"
#include "util/clock.h"

/* The host's time is old when it arrives, so a guest that seems a little ahead is right. */
#define MAX_BEHIND_NS (2 * NS_PER_MS)
#define MAX_AHEAD_NS (2 * NS_PER_S)
#define SLOW_FROM_NS (10 * NS_PER_MS)

static void set_clock(uint64_t ns)
{
	struct timespec time = {
		.tv_sec = (time_t)(ns / NS_PER_S),
		.tv_nsec = (long)(ns % NS_PER_S),
	};

	clock_settime(CLOCK_REALTIME, &time);
}

/* Replaces an earlier slowing. A step back would upset make. */
static void slow_clock_by(int64_t ns)
{
	adjtime(&(struct timeval){ -(ns / NS_PER_S), -(ns % NS_PER_S / 1000) }, NULL);
}

void identity_check_clock(uint64_t host_ns)
{
	static int64_t was_ahead, measured_at;
	int64_t now = clock_ns(CLOCK_REALTIME), ahead = now - (int64_t)host_ns;

	if (ahead < -MAX_BEHIND_NS || ahead > MAX_AHEAD_NS) {
		set_clock(host_ns);
		was_ahead = measured_at = 0;
		return;
	}

	/* A late message looks like a lead, so two must agree that did not wait together. */
	if (was_ahead > SLOW_FROM_NS) {
		if (ahead > SLOW_FROM_NS && (int64_t)host_ns < measured_at)
			return;
		slow_clock_by(MAX(0, MIN(ahead, was_ahead)));
	}
	was_ahead = ahead;
	measured_at = now;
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
