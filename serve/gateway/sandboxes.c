#include "serve/gateway/sandboxes.h"

#include "sandbox/kept_spec.h"
#include "sandbox/lifecycle.h"
#include "sandbox/named.h"
#include "sandbox/pause.h"
#include "serve/gateway/alarm.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/network_rules.h"
#include "util/files.h"

static struct client *client_of(const char *id, struct err *err)
{
	AUTO(free) char *root = store_state_path("sandboxes", err);
	AUTO(free) char *dir = root ? path_join(root, id) : NULL;
	struct client *client = dir ? client_new(dir) : NULL;

	if (client)
		client->name = path_name(client->dir);
	return client;
}

struct client *sandbox_find(struct sandbox_record *record, const char *id, struct err *err)
{
	if (!record_read(record, id, err))
		return NULL;
	if (named_exists(id))
		return client_of(id, err);

	/* `esq rm` knows nothing of records. */
	alarm_set(0);
	err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%s' was not found", id);
	return NULL;
}

int64_t sandbox_due(const struct sandbox_record *record)
{
	if (!record->paused_at || record->unsettled)
		return record->end_at;
	return record->retention_ms ? record->paused_at + record->retention_ms : INT64_MAX;
}

bool sandbox_store(const struct sandbox_record *record, struct err *err)
{
	bool written = record_write(record, err);

	alarm_set(sandbox_due(record));
	return written;
}

struct sandbox_spec sandbox_spec_for(const struct sandbox_record *record)
{
	struct sandbox_spec spec = spec_copy(&gateway.base);

	strlist_printf(&spec.labels, "gateway=%s", record->key);
	spec.machine.cpus = record->cpus;
	spec.machine.memory_mib = record->memory_mib;
	spec.machine.disk_mib = record->disk_mib;
	if (!gateway.limits.ready)
		spec_set_text(&spec.machine.keep_ready, "never");
	spec.record.of_gateway = SWITCH_ON;
	spec.record.created_at = unix_ms() / 1000;
	network_rules_to_spec(record, &spec);
	return spec;
}

static void begin_lifetime(struct sandbox_record *record, int64_t lifetime_ms)
{
	record->started_at = unix_ms();
	record->end_at = record->started_at + lifetime_ms;
	record->paused_at = 0;
	record->unsettled = false;
}

/* A slow start must not use up a short lifetime. A quick one saves the second write. */
static bool finish_record(struct sandbox_record *record, int64_t lifetime_ms, struct err *err)
{
	bool was_slow = unix_ms() - record->started_at > lifetime_ms / 100;

	if (was_slow)
		begin_lifetime(record, lifetime_ms);
	return (!was_slow || record_write_unfinished(record, err)) &&
	       record_finish(record->id, err);
}

/* One that will not go must still count, and be tried again. */
static bool remove_or_show(const char *id, struct err *err)
{
	if (sandbox_remove_unfinished(id, err))
		return true;
	record_finish(id, &(struct err){ 0 });
	alarm_set(0);
	return false;
}

bool sandbox_create(struct sandbox_record *record, int64_t lifetime_ms, sandbox_start_fn *start,
		    const void *source, struct err *err)
{
	AUTO(room_release) struct room *room = room_take(record, err);
	AUTO(spec_release) struct sandbox_spec spec = sandbox_spec_for(record);

	begin_lifetime(record, lifetime_ms);
	if (!room || !record_write_unfinished(record, err))
		return false;
	if (!start(record->id, &spec, source, err) || !kept_spec_write(&spec, record->id, err) ||
	    !finish_record(record, lifetime_ms, err)) {
		remove_or_show(record->id, &(struct err){ 0 });
		return false;
	}
	alarm_set(record->end_at);
	report_event("created %s from %s for the key %s", record->id, record->template_id,
		     record->key);
	return true;
}

bool sandbox_remove_unfinished(const char *id, struct err *err)
{
	AUTO(client_free) struct client *client = client_of(id, err);

	if (!client)
		return false;
	if (named_exists(id)) {
		AUTO(owner_release) struct owner *owner = stop_and_claim(client, true, err);

		if (owner ? !named_remove(owner, err) : err->code != ERR_NO_SUCH_SANDBOX)
			return false;
	}
	if (path_exists(client->dir))
		named_leftovers(true);
	kept_spec_remove(id);
	record_forget(id);
	return true;
}

bool sandbox_remove(const char *id, struct err *err)
{
	if (!record_withdraw(id, err) || !remove_or_show(id, err))
		return false;
	report_event("removed %s", id);
	return true;
}

bool sandbox_settle(struct sandbox_record *record, const struct client *client, struct err *err)
{
	if (owner_is_alive(client->dir))
		record->paused_at = 0;
	record->unsettled = false;
	return sandbox_store(record, err);
}

bool sandbox_pause(struct sandbox_record *record, const struct client *client, bool keeps_memory,
		   struct err *err)
{
	record->paused_at = unix_ms();
	record->unsettled = true;

	/* A stop must work on a full disk too. */
	if (!record_write(record, err) && keeps_memory)
		return false;
	if (owner_is_alive(client->dir) &&
	    !(keeps_memory ? pause_sandbox(client, err) : client_stop(client, false, err))) {
		sandbox_settle(record, client, &(struct err){ 0 });
		return false;
	}
	report_event("paused %s", record->id);
	record->unsettled = false;
	return sandbox_store(record, err);
}

bool sandbox_resume(struct sandbox_record *record, const struct client *client, bool wants_memory,
		    int64_t lifetime_ms, struct err *err)
{
	AUTO(room_release) struct room *room = room_take(record, err);
	int64_t end_at = record->end_at, paused_at = record->paused_at;

	if (!room || !network_rules_apply(record, client, err))
		return false;

	/* First, so that a gateway that is killed now leaves no VM without an end. */
	record->end_at = unix_ms() + lifetime_ms;
	record->paused_at = record->paused_at ? record->paused_at : unix_ms();
	record->unsettled = true;
	if (!record_write(record, err))
		return false;
	if (!(wants_memory || pause_drop_memory(client, err)) || !ensure_running(client, err)) {
		record->end_at = end_at;
		record->paused_at = paused_at;
		sandbox_settle(record, client, &(struct err){ 0 });
		return false;
	}
	report_event("resumed %s", record->id);
	begin_lifetime(record, lifetime_ms);
	return sandbox_store(record, err);
}

bool sandbox_wake(struct sandbox_record *record, const struct client *client, struct err *err)
{
	if (!record->auto_resume)
		return owner_is_alive(client->dir) ||
		       err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is paused", client->name);

	/* A pause may be under way. */
	AUTO(turn_end) struct turn *turn = turn_take(client->name);

	if (owner_is_alive(client->dir))
		return true;
	record_release(record);
	if (!record_read(record, client->name, err))
		return false;
	if (!pause_has_memory(client->dir))
		return err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is stopped", client->name);
	return sandbox_resume(record, client, true, MIN(WAKE_MS, gateway.limits.lifetime_ms), err);
}
