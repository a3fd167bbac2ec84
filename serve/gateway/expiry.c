#include "serve/gateway/expiry.h"

#include <poll.h>

#include "sandbox/named.h"
#include "serve/gateway/alarm.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/network_rules.h"
#include "serve/gateway/sandboxes.h"
#include "util/report.h"
#include "util/thread.h"

#define RETRY_MS 10000
#define AT_ONCE 8

/* The ids that a thread works on. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strlist ending;

/* One whose network cannot be narrowed must not go on with the old. */
static void recover_network(const char *id)
{
	AUTO(record_release) struct record record = { 0 };
	struct err err = { 0 };
	AUTO(client_free) struct client *client = sandbox_find(&record, id, &err);

	if (!client || !owner_is_alive(client->dir) || network_rules_apply(&record, client, &err))
		return;
	report_warning("stopping %s, whose network rules cannot be set: %s", id, err.message);
	client_stop(client, false, &err);
}

bool recover_sandboxes(struct err *err)
{
	AUTO(strlist_release) struct strlist unfinished = { 0 };
	AUTO(strlist_release) struct strlist ids = { 0 };
	struct err failure = { 0 };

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
static bool pause_at_end(struct record *record, const struct client *client, struct err *err)
{
	if (sandbox_pause(record, client, !record->auto_pause_drops_memory, err))
		return true;
	report_warning("cannot pause %s, so it is stopped: %s", record->id, err->message);
	return sandbox_pause(record, client, false, err);
}

static bool end_if_due(const char *id, struct err *err)
{
	AUTO(turn_end) struct turn *turn = turn_take(id);
	AUTO(record_release) struct record record = { 0 };
	AUTO(client_free) struct client *client = sandbox_find(&record, id, err);

	if (!client)
		return err->code == ERR_NO_SUCH_SANDBOX && (!record.id || sandbox_remove(id, err));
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
	AUTO(free) char *id = context;
	struct err err = { 0 };

	if (!end_if_due(id, &err)) {
		report_warning("cannot end %s: %s", id, err.message);
		poll(NULL, 0, RETRY_MS);
	}
	pthread_mutex_lock(&lock);
	strlist_remove_text(&ending, id);
	pthread_mutex_unlock(&lock);
	alarm_set(0);
	return NULL;
}

static void begin_ending(const char *id)
{
	AUTO(free) char *copy = xstrdup(id);

	pthread_mutex_lock(&lock);
	if (ending.count < AT_ONCE && !strlist_contains(&ending, id)) {
		if (thread_create(NULL, end_sandbox, copy, &(struct err){ 0 }))
			strlist_add(&ending, take_ptr(&copy)); /* which the thread frees */
		else
			alarm_set(0);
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
		AUTO(record_release) struct record record = { 0 };

		if (!record_read(&record, ids.items[i], &err))
			alarm_set(now + RETRY_MS);
		else if (sandbox_due(&record) > now && named_exists(record.id))
			alarm_set(sandbox_due(&record));
		else
			begin_ending(record.id);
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
