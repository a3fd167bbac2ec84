/* serve/gateway/backend.h, for sandboxes in pods. */
#include "serve/gateway/backend.h"

#include <poll.h>
#include <pthread.h>
#include <sodium.h>

#include "serve/gateway/call.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/builds.h"
#include "serve/gateway/kubernetes/chores.h"
#include "serve/gateway/kubernetes/moves.h"
#include "serve/gateway/kubernetes/pod_client.h"
#include "serve/gateway/kubernetes/pods.h"
#include "serve/gateway/kubernetes/store_relay.h"
#include "serve/gateway/sandboxes.h"
#include "serve/gateway/templates/source.h"

#define TRIES 10
#define RETRY_MS 20

/* What a client knows of its sandbox. */
struct peer {
	char id[RECORD_ID_LENGTH + 1];
	struct pod pod;
	bool is_in_pod, was_drained, has_memory;
};

static bool open_cluster(struct err *err)
{
	return bucket_open(err) && pods_open(err) && store_relay_start(err);
}

/* Whatever is under way, another gateway finishes. */
static void leave_cluster(void)
{
}

static bool list(struct strlist *ids, struct err *err)
{
	(void)err;
	gateway.documents->list(SANDBOX_DOCUMENTS, ids);
	return true;
}

/* For when the copy may be behind. Anyone can cause this, so it gets one call at a time. */
static bool catch_up(struct sandbox_record *record, const char *id, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	*err = (struct err){ 0 };
	pthread_mutex_lock(&lock);

	bool found = place_read(record, id, err);

	pthread_mutex_unlock(&lock);
	return found;
}

/* Its caller never paused it, so it counts as running. */
static bool was_drained(const struct sandbox_record *record)
{
	return place_is(record, "paused") && place_has(record, "drained");
}

static bool locate(struct sandbox_record *record, struct peer *peer, struct err *err)
{
	peer->pod = (struct pod){ 0 };
	while (json_get(record->place, "pod") && !place_check_pod(record, &peer->pod, err))
		if (!is_outdated(err) || !place_peek(record, peer->id, err))
			return false;
	*err = (struct err){ 0 };
	peer->is_in_pod = place_is(record, "running pausing");
	peer->was_drained = was_drained(record);
	peer->has_memory = place_has(record, "hasMemory");
	return place_check_kept(record, err);
}

static int dial_owner(const struct client *client, struct err *err)
{
	struct peer peer = *(const struct peer *)client->peer;
	AUTO(record_release) struct sandbox_record record = { 0 };
	int socket = peer.is_in_pod ? pod_reach_owner(&peer.pod, err) : -1;
	struct err cause = { 0 };

	if (socket >= 0)
		return socket;
	if (peer.is_in_pod &&
	    !(place_read(&record, peer.id, &cause) && locate(&record, &peer, &cause)))
		*err = cause;
	else if (!peer.is_in_pod)
		err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is paused", peer.id);
	return -1;
}

static struct client *find(struct sandbox_record *record, const char *id, struct err *err)
{
	if (!place_peek(record, id, err) && !catch_up(record, id, err))
		return NULL;

	AUTO(client_free) struct client *client = xmalloc(sizeof(*client));
	struct peer *peer = xcalloc(1, sizeof(*peer));

	*client = (struct client){
		.name = peer->id, .presence = -1, .dial = dial_owner, .peer = peer
	};
	memcpy(peer->id, id, RECORD_ID_LENGTH);
	return locate(record, peer, err) ? take_ptr(&client) : NULL;
}

static const struct peer *peer_of(const struct client *client)
{
	return client->peer;
}

static bool runs(const struct client *client)
{
	return peer_of(client)->is_in_pod || peer_of(client)->was_drained;
}

static bool has_memory(const struct client *client)
{
	return peer_of(client)->has_memory;
}

static bool read_log(const struct client *client, struct buf *text, struct err *err)
{
	return !peer_of(client)->is_in_pod || pod_read_log(&peer_of(client)->pod, text, err);
}

static bool create(struct sandbox_record *record, int64_t lifetime_ms,
		   const struct template *template, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *described = template_for_pod(template->source);
	AUTO(record_release) struct sandbox_record earlier = { 0 };

	/* A repeated request may have the id of one that is lost. */
	if (place_peek(&earlier, record->id, &(struct err){ 0 }))
		return place_check_kept(&earlier, err) && err_outdated(err);
	if (!move_in(record, lifetime_ms, described, err))
		return false;
	if (template->source->stored.id)
		stored_count_use(&template->source->stored);
	return true;
}

static bool store(const struct sandbox_record *record, struct err *err)
{
	return place_is(record, "running paused") ? place_write(record, err) : err_outdated(err);
}

/* The record comes first and without a digest, so that a chore repairs any failure after it. */
static bool set_network(const struct sandbox_record *record, const struct client *client,
			struct err *err)
{
	(void)client;
	place_set(record, "rules", NULL);
	return store(record, err) && rules_renew(record->id, err);
}

static bool pause_in_store(struct sandbox_record *record, const struct client *client,
			   bool keeps_memory, struct err *err)
{
	(void)client;
	if (was_drained(record))
		return move_stay_in_store(record, keeps_memory, err);
	return move_to_store(record, keeps_memory ? PAUSE_WITH_MEMORY : PAUSE_WITHOUT_MEMORY, err);
}

static bool resume(struct sandbox_record *record, const struct client *client, bool wants_memory,
		   int64_t lifetime_ms, struct err *err)
{
	(void)client;
	return move_from_store(record, wants_memory, lifetime_ms, err);
}

enum need {
	NEEDS_REST,
	NEEDS_POD, /* if it counts as running */
	NEEDS_TRAFFIC,
};

/* Needs the turn. After a failure, only the state that was stored counts. */
static bool bring_back(struct sandbox_record *record, enum need need, struct err *err)
{
	AUTO(free) char *id = xstrdup(record->id);

	if (!move_settle(record, err) &&
	    (!place_peek(record, id, err) || place_is(record, "pausing resuming lost")))
		return false;
	*err = (struct err){ 0 };
	if (need != NEEDS_REST && was_drained(record))
		return move_from_store(record, true, MAX(record->end_at - unix_ms(), 0), err);
	if (need != NEEDS_TRAFFIC || place_is(record, "running"))
		return true;
	if (record->auto_resume && place_has(record, "hasMemory"))
		return move_from_store(record, true, MIN(WAKE_MS, gateway.limits.lifetime_ms), err);
	return err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is paused", record->id);
}

static bool may_retry(int tries, struct err *err)
{
	if (!is_outdated(err) || tries == TRIES)
		return false;
	*err = (struct err){ 0 };
	poll(NULL, 0, (int)randombytes_uniform((uint32_t)tries * RETRY_MS));
	return true;
}

static bool wake(struct sandbox_record *record, const struct client *client, struct err *err)
{
	if (place_is(record, "running"))
		return true;

	AUTO(turn_end) struct turn *turn = turn_take(client->name);

	for (int tries = 1;
	     !place_read(record, client->name, err) || !bring_back(record, NEEDS_TRAFFIC, err);
	     tries++)
		if (!may_retry(tries, err))
			return false;
	return locate(record, client->peer, err);
}

static cJSON *export_now(const struct sandbox_record *record, const struct client *client,
			 const char *label, bool disk_only, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *call = cJSON_CreateObject();

	/* It was drained since the call began. */
	if (!peer_of(client)->is_in_pod) {
		err_outdated(err);
		return NULL;
	}
	json_add_bool(call, "diskOnly", disk_only);
	return bucket_grant(call, record->key, label, true, err)
		       ? pod_call(&peer_of(client)->pod, "export", call, err)
		       : NULL;
}

static char *freeze(const struct sandbox_record *record, const struct client *client,
		    struct err *err)
{
	const struct short_text label = bucket_new_label();
	AUTO(cJSON_Delete) cJSON *reply = export_now(record, client, label.text, false, err);

	return reply ? xstrdup(label.text) : NULL;
}

static bool fork_from(struct sandbox_record *record, int64_t lifetime_ms,
		      const struct client *parent, const char *moment, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *template = template_of_export(record, moment, true);

	(void)parent;
	return move_in(record, lifetime_ms, template, err);
}

static void thaw(const struct sandbox_record *record, const struct client *client,
		 const char *moment)
{
	(void)client;
	bucket_drop_export(record->key, moment);
}

static bool snapshot(const struct sandbox_record *record, const struct client *client,
		     cJSON *outcome, struct err *err)
{
	const struct short_text label = bucket_new_label();
	AUTO(cJSON_Delete) cJSON *reply = export_now(
		record, client, label.text, cJSON_IsTrue(json_get(outcome, "diskOnly")), err);

	json_add_string(outcome, "export", label.text);
	json_add_int(outcome, "bytes", number_of(reply, "bytes"));
	json_add_int(outcome, "finishedAt", unix_ms());
	return reply;
}

/* A call for one sandbox sees what any gateway has written, and no change finds it on the move. */
static bool prepare_call(const struct request *request, struct err *err)
{
	const char *path = skip_prefix(request->path, "/v2") ? request->path + 3 : request->path;
	AUTO(record_release) struct sandbox_record record = { 0 };

	if (!request->segments.count || !skip_prefix(path, "/sandboxes/"))
		return true;
	if (!place_read(&record, request->segments.items[0], err))
		return false;
	if (word_is_listed(request->method, "GET DELETE") ||
	    !streq(record.key, call_of(request)->key) || place_is(&record, "running"))
		return true;

	AUTO(turn_end) struct turn *turn = turn_take(record.id);
	bool copies = word_is_listed(strrchr(path, '/') + 1, "fork snapshots");

	return place_peek(&record, record.id, err) &&
	       bring_back(&record, copies ? NEEDS_POD : NEEDS_REST, err);
}

static bool run_call(struct request *request, struct err *err)
{
	for (int tries = 1; !prepare_call(request, err) || !call_of(request)->handler(request, err);
	     tries++)
		if (!may_retry(tries, err))
			return false;
	return true;
}

const struct backend kubernetes_backend = {
	.open = open_cluster,
	.tick = do_chores,
	.close = leave_cluster,
	.list = list,
	.find = find,
	.runs = runs,
	.has_memory = has_memory,
	.read_log = read_log,
	.create = create,
	.remove = place_remove,
	.store = store,
	.set_network = set_network,
	.pause = pause_in_store,
	.resume = resume,
	.wake = wake,
	.freeze = freeze,
	.fork = fork_from,
	.thaw = thaw,
	.run_call = run_call,
	.snapshot = snapshot,
	.keep_upload = keep_upload,
	.launch_build = launch_build,
	.read_build_log = read_build_log,
};
