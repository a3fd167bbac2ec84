#include "serve/gateway/capacity.h"

#include <pthread.h>
#include <sys/statvfs.h>

#include "image/store.h"
#include "sandbox/owner.h"
#include "serve/gateway/gateway.h"
#include "util/files.h"
#include "util/text.h"

/* The sandboxes that run need what is left. */
#define MIN_FREE_DISK (512 * MIB)

struct room {
	struct room *next;
	char *id;
	int64_t memory_mib;
};

struct usage {
	int64_t running, stored, memory_mib;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct room *rooms;

static bool check_one(const char *what, int64_t wanted, int64_t limit, const char *option,
		      struct err *err)
{
	if (wanted <= limit)
		return true;
	err_set(err, ERR_INVALID, "a sandbox here may have %lld %s at most, not %lld",
		(long long)limit, what, (long long)wanted);
	return err_hint(err, "ask for less, or have the operator raise `esq gateway --%s`", option);
}

bool capacity_check_size(int64_t cpus, int64_t memory_mib, int64_t disk_mib, struct err *err)
{
	return check_one("CPUs", cpus, gateway.limits.cpus, "max-cpus", err) &&
	       check_one("MiB of memory", memory_mib, gateway.limits.memory_mib, "max-memory",
			 err) &&
	       check_one("MiB of disk", disk_mib, gateway.limits.disk_mib, "disk-size", err);
}

/* Counts the one that asks too. */
static bool measure(struct usage *usage, struct err *err)
{
	AUTO(strlist_release) struct strlist ids = { 0 };
	AUTO(free) char *root = store_state_path("sandboxes", err);

	if (!root || !record_list(&ids, err))
		return false;
	for (const struct room *room = rooms; room; room = room->next) {
		strlist_remove_text(&ids, room->id);
		usage->running++;
		usage->memory_mib += room->memory_mib;
	}
	usage->stored = usage->running + (int64_t)ids.count;
	for (size_t i = 0; i < ids.count; i++) {
		AUTO(record_release) struct sandbox_record record = { 0 };
		AUTO(free) char *home = path_join(root, ids.items[i]);

		if (!owner_is_alive(home))
			continue;
		record_read(&record, ids.items[i], &(struct err){ 0 });
		usage->running++;
		usage->memory_mib += record.memory_mib;
	}
	return true;
}

/* Harbor waits for room when it reads "maximum number of concurrent". */
static bool refuse(const char *reason, int64_t limit, const char *option, struct err *err)
{
	err_set(err, ERR_BUSY, "the maximum number of concurrent sandboxes is reached: %lld %s",
		(long long)limit, reason);
	return err_hint(err, "kill one, or have the operator raise `esq gateway --%s`", option);
}

static bool check_usage(bool is_new, struct err *err)
{
	const struct gateway_limits *limits = &gateway.limits;
	struct usage usage = { 0 };

	if (!measure(&usage, err))
		return false;
	if (usage.running > limits->running)
		return refuse("may run", limits->running, "max-sandboxes", err);
	if (usage.memory_mib > limits->total_memory_mib)
		return refuse("MiB of memory may be promised", limits->total_memory_mib,
			      "total-memory", err);
	if (is_new && usage.stored > limits->stored)
		return refuse("may exist, paused ones included", limits->stored, "max-stored", err);
	return !is_new || capacity_check_disk(err);
}

bool capacity_check_disk(struct err *err)
{
	struct statvfs disk;

	if (statvfs(gateway.dir, &disk) < 0 || !disk.f_blocks ||
	    (uint64_t)disk.f_bavail * disk.f_frsize >= MIN_FREE_DISK)
		return true;
	err_set(err, ERR_DISK_FULL, "the host has less than %s of disk space left",
		format_size(MIN_FREE_DISK).text);
	return err_hint(err, "kill sandboxes, or delete snapshots and templates");
}

struct room *room_take(const struct sandbox_record *record, struct err *err)
{
	AUTO(free) char *file = gateway_path("sandboxes/%s.json", record->id);
	bool is_new = !path_exists(file);

	if (is_new && !capacity_check_size(record->cpus, record->memory_mib, record->disk_mib, err))
		return NULL;

	struct room *room = xmalloc(sizeof(*room));

	pthread_mutex_lock(&lock);
	*room = (struct room){ rooms, xstrdup(record->id), record->memory_mib };
	rooms = room;

	bool fits = check_usage(is_new, err);

	/* At once, or it would count against the next to ask. */
	if (!fits)
		rooms = room->next;
	pthread_mutex_unlock(&lock);
	if (fits)
		return room;
	free(room->id);
	free(room);
	return NULL;
}

void room_release(struct room *room)
{
	struct room **place = &rooms;

	if (!room)
		return;
	pthread_mutex_lock(&lock);
	while (*place != room)
		place = &(*place)->next;
	*place = room->next;
	pthread_mutex_unlock(&lock);
	free(room->id);
	free(room);
}
