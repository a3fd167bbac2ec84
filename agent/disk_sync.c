#include "agent/disk_sync.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "agent/cow/incomplete.h"
#include "agent/small_files.h"
#include "agent/threads.h"
#include "agent/trust/folders.h"
#include "util/clock.h"

/* One sync then serves all the commands of a burst, and does not slow the first after a revert. */
#define DELAY_US 700000

/* Between those. More often would slow a guest that writes much. */
#define REST_MS 5000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken;
static bool started, wanted, regular;
static atomic_bool enabled, ended_by_task;

/* Returns whether a command has ended. */
static bool wait_for_turn(void)
{
	int64_t rested_from = now_ms(), due_ms = rested_from + REST_MS;
	const struct timespec due = { due_ms / 1000, due_ms % 1000 * NS_PER_MS };

	pthread_mutex_lock(&mutex);
	while (!wanted && !(regular ? pthread_cond_timedwait(&woken, &mutex, &due)
				    : pthread_cond_wait(&woken, &mutex)))
		continue;

	bool has_ended = wanted;

	pthread_mutex_unlock(&mutex);
	if (!has_ended)
		return false;

	/* After a pause, a sync that came late would write the next command's files under it. */
	if (!regular || ended_by_task || (now_ms() - rested_from) * 1000 < DELAY_US)
		usleep(DELAY_US);
	pthread_mutex_lock(&mutex);
	wanted = false;
	pthread_mutex_unlock(&mutex);
	return true;
}

static unsigned long long sectors_written(void)
{
	char text[256], *rest = text;
	unsigned long long number = 0;

	read_start("/sys/block/vda/stat", text, sizeof(text));
	for (int field = 0; field < 7; field++)
		number = strtoull(rest, &rest, 10);
	return number;
}

static void *keep_synced(void *unused)
{
	AUTO(close) int root = open("/", O_RDONLY | O_CLOEXEC);
	unsigned long long written = 0, idle_turns = 0;

	for (;;) {
		bool has_ended = wait_for_turn();

		folders_write_back_if_changed();
		syncfs(root);
		idle_turns = has_ended || sectors_written() != written ? 0 : idle_turns + 1;

		/*
		 * New marks are writes too, so an idle guest gets them only at turns 1, 2, 4 and so
		 * on. It needs some, since the last sync may have written changes after its mark.
		 */
		if (idle_turns & (idle_turns - 1))
			continue;
		incomplete_sync();

		/* Only regular turns need the count, whose code takes an emulator memory. */
		if (!regular)
			continue;

		/* Or the next turn would take the rest of the marks' writes for the guest's. */
		syncfs(root);
		written = sectors_written();
	}
	return unused;
}

static bool wake(bool *reason)
{
	pthread_condattr_t monotonic;

	pthread_mutex_lock(&mutex);
	if (!started) {
		pthread_condattr_init(&monotonic);
		pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
		pthread_cond_init(&woken, &monotonic);
		started = try_thread(keep_synced, NULL, SMALL_STACK);
	}
	if (!*reason)
		pthread_cond_signal(&woken);
	*reason = true;

	bool runs = started;

	pthread_mutex_unlock(&mutex);
	return runs;
}

void disk_sync_enable(void)
{
	enabled = true;
}

bool disk_sync_regularly(void)
{
	disk_sync_enable();
	return wake(&regular);
}

void disk_sync_soon(bool is_task)
{
	ended_by_task = is_task;
	if (enabled)
		wake(&wanted);
}
