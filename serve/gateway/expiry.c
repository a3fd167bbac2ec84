#include "serve/gateway/expiry.h"

#include <poll.h>

#include "sandbox/named.h"
#include "serve/gateway/alarm.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/network_rules.h"
#include "serve/gateway/sandboxes.h"
#include "util/files.h"
#include "util/report.h"
#include "util/thread.h"

#define RETRY_MS 10000

/* A hung guest makes a pause slow, which must not hold up the removals. */
#define AT_ONCE 16

/* The ids that a thread works on. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strlist ending;
static unsigned pauses, removals;

struct task {
	char *id;
	unsigned *count;
};

/* One whose network cannot be narrowed must not go on with the old. */
static void recover_network(const char *id)
{
	AUTO(record_release) struct sandbox_record record = { 0 };
	struct err err = { 0 };
	AUTO(client_free) struct client *client = sandbox_find(&record, id, &err);

	if (!client || network_rules_apply(&record, client, &err))
		return;
	report_warning("stopping %s, whose network rules cannot be set: %s", id, err.message);
	client_stop(client, false, &err);
}

bool recover_sandboxes(struct err *err)
{
	AUTO(strlist_release) struct strlist unfinished = { 0 };
	AUTO(strlist_release) struct strlist ids = { 0 };
	struct err failure = { 0 };

	for (const char *const *folder = STRINGS(".", "sandboxes", "specs"); *folder; folder++) {
		AUTO(free) char *dir = gateway_path("%s", *folder);

		remove_temporaries(dir);
	}
	if (!record_list_unfinished(&unfinished, err) || !record_list(&ids, err))
		return false;
	for (size_t i = 0; i < unfinished.count; i++)
		if (!sandbox_remove_unfinished(unfinished.items[i], &failure))
			report_warning("cannot remove %s: %s", unfinished.items[i],
				       failure.message);
	for (size_t i = 0; i < ids.count; i++)
		recover_network(ids.items[i]);
	return true;
}

/* A failed pause keeps the disk at least, and the sandbox does not run past its time. */
static bool pause_at_end(struct sandbox_record *record, const struct client *client,
			 struct err *err)
{
	if (sandbox_pause(record, client, !record->auto_pause_drops_memory, err))
		return true;
	report_warning("cannot pause %s, so it is stopped: %s", record->id, err->message);
	return sandbox_pause(record, client, false, err);
}

static bool end_if_due(const char *id, struct err *err)
{
	AUTO(turn_end) struct turn *turn = turn_take(id);
	AUTO(record_release) struct sandbox_record record = { 0 };
	AUTO(client_free) struct client *client = sandbox_find(&record, id, err);

	if (!client)
		return err->code == ERR_NO_SUCH_SANDBOX && (!record.id || sandbox_remove(id, err));
	if (record.unsettled && !sandbox_settle(&record, client, err))
		return false;
	if (sandbox_due(&record) > unix_ms())
		return true;

	/* The host's user has started it since, and it is theirs until they stop it. */
	if (record.paused_at && owner_is_alive(client->dir)) {
		record.paused_at = unix_ms();
		return sandbox_store(&record, err);
	}
	return record.auto_pause && !record.paused_at ? pause_at_end(&record, client, err)
						      : sandbox_remove(id, err);
}

static void *end_sandbox(void *context)
{
	AUTO(free) struct task *task = context;
	AUTO(free) char *id = task->id;
	struct err err = { 0 };
	bool ended = end_if_due(id, &err);

	pthread_mutex_lock(&lock);
	--*task->count;
	pthread_mutex_unlock(&lock);
	if (!ended) {
		report_warning("cannot end %s: %s", id, err.message);
		alarm_set(0);
		poll(NULL, 0, RETRY_MS);
	}
	pthread_mutex_lock(&lock);
	strlist_remove_text(&ending, id);
	pthread_mutex_unlock(&lock);
	alarm_set(0);
	return NULL;
}

static void begin_ending(const struct sandbox_record *record)
{
	AUTO(free) struct task *task = xmalloc(sizeof(*task));
	AUTO(free) char *id = xstrdup(record->id);
	unsigned *count = record->auto_pause && !record->paused_at ? &pauses : &removals;

	*task = (struct task){ id, count };
	pthread_mutex_lock(&lock);
	if (*count < AT_ONCE && !strlist_contains(&ending, id)) {
		if (thread_create(NULL, end_sandbox, task, &(struct err){ 0 })) {
			strlist_add(&ending, record->id);
			++*count;
			task = NULL;
			id = NULL;
		} else {
			alarm_set(0);
		}
	}
	pthread_mutex_unlock(&lock);
}

void expire_sandboxes(void)
{
	AUTO(strlist_release) struct strlist ids = { 0 };
	int64_t now = unix_ms();
	struct err err = { 0 };

	if (!alarm_take(now))
		return;
	if (!record_list(&ids, &err))
		alarm_set(now + RETRY_MS);
	for (size_t i = 0; i < ids.count; i++) {
		AUTO(record_release) struct sandbox_record record = { 0 };

		if (!record_read(&record, ids.items[i], &err))
			alarm_set(now + RETRY_MS);
		else if (sandbox_due(&record) > now && named_exists(record.id))
			alarm_set(sandbox_due(&record));
		else
			begin_ending(&record);
	}
}

void await_expiry(void)
{
	for (size_t count = 1; count; poll(NULL, 0, count ? 10 : 0)) {
		pthread_mutex_lock(&lock);
		count = ending.count;
		pthread_mutex_unlock(&lock);
	}
}
