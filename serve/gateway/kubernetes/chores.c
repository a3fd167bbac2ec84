#include "serve/gateway/kubernetes/chores.h"

#include <poll.h>

#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/builds.h"
#include "serve/gateway/kubernetes/collector.h"
#include "serve/gateway/kubernetes/moves.h"
#include "serve/gateway/kubernetes/pod_client.h"
#include "serve/gateway/kubernetes/pods.h"
#include "serve/gateway/kubernetes/secrets.h"
#include "serve/gateway/sandboxes.h"
#include "util/report.h"
#include "util/thread.h"

/* A node's pods are all drained at once, and each does its own share of the work. */
#define TASKS_AT_ONCE 256

#define SOON_MS 500
#define RETRY_MS 10000
#define POD_LOOK_MS 10000
#define RECORD_LOOK_MS 60000
#define LOST_KEPT_MS (3600 * 1000)
#define COLLECT_MS (600 * 1000)

/* Whoever has begun a pause or a resume will usually finish it. */
#define SETTLE_MS 10000

typedef bool task_fn(const char *name, struct err *err);

struct task {
	task_fn *run;
	char *name;
};

/* The names that a thread works on. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strlist busy;

/* Only one of the two has that name. */
static void remind(const char *name, int64_t at)
{
	AUTO(free) char *secret = xasprintf(SECRET_PREFIX "%s", name);

	mirror_remind(secrets.mirror, secret, at);
	mirror_remind(pods.mirror, name, at);
}

static void *run_task(void *context)
{
	AUTO(free) struct task *task = context;
	AUTO(free) char *name = task->name;
	struct err err = { 0 };
	bool done = task->run(name, &err) || is_outdated(&err) || err.code == ERR_NO_SUCH_SANDBOX;

	if (!done) {
		report_warning("%s: %s", name, err.message);
		poll(NULL, 0, RETRY_MS);
	}
	pthread_mutex_lock(&lock);
	strlist_remove_text(&busy, name);
	pthread_mutex_unlock(&lock);
	remind(name, unix_ms() + SOON_MS);
	return NULL;
}

static void begin_task(task_fn *run, const char *name)
{
	struct task *task = xmalloc(sizeof(*task));

	*task = (struct task){ run, xstrdup(name) };
	pthread_mutex_lock(&lock);

	bool began = busy.count < TASKS_AT_ONCE && !strlist_contains(&busy, name) &&
		     thread_create(NULL, run_task, task, &(struct err){ 0 });

	if (began)
		strlist_add(&busy, name);
	pthread_mutex_unlock(&lock);
	if (began)
		return;
	free(task->name);
	free(task);
	remind(name, unix_ms() + SOON_MS);
}

static int64_t end_of(const struct sandbox_record *record)
{
	if (place_is(record, "lost"))
		return number_of(record->place, "since") + LOST_KEPT_MS;
	return place_has(record, "drained") ? record->end_at : sandbox_due(record);
}

static bool has_old_rules(const struct sandbox_record *record)
{
	return !streq(text_of(record->place, "rules"), rules_digest(record).text);
}

static bool tend_running(struct sandbox_record *record, struct err *err)
{
	struct pod pod;

	if (!place_check_pod(record, &pod, err))
		return false;
	if (!place_is(record, "running"))
		return true;
	if (record->end_at <= unix_ms() && !record->auto_pause)
		return place_remove(record, err);
	if (record->end_at <= unix_ms())
		return move_to_store(record,
				     record->auto_pause_drops_memory ? PAUSE_WITHOUT_MEMORY
								     : PAUSE_AT_LEAST_DISK,
				     err);
	if (pod.phase != POD_EVICTED)
		return !has_old_rules(record) || rules_renew(record->id, err);
	place_set(record, "drained", cJSON_CreateTrue());
	return move_to_store(record, PAUSE_WITH_MEMORY, err);
}

static bool tend_sandbox(const char *document, struct err *err)
{
	const char *id = document + strlen(SANDBOX_DOCUMENTS);
	AUTO(turn_end) struct turn *turn = turn_take(id);
	AUTO(record_release) struct sandbox_record record = { 0 };

	if (!place_peek(&record, id, err))
		return false;
	if (place_is(&record, "running"))
		return tend_running(&record, err);
	if (place_is(&record, "paused lost") && end_of(&record) > unix_ms())
		return true;
	if (place_is(&record, "paused") && place_has(&record, "drained") && record.auto_pause)
		return move_stay_in_store(&record, !record.auto_pause_drops_memory, err);
	if (place_is(&record, "paused lost"))
		return place_remove(&record, err);

	/* A pod that never takes it back after a failed pause must not keep it for ever. */
	if (place_is(&record, "resuming") && !json_get(record.place, "lifetimeMs") &&
	    !record.auto_pause && record.end_at <= unix_ms())
		return place_remove(&record, err);
	return move_settle(&record, err);
}

static int64_t next_chore(const struct sandbox_record *record)
{
	struct pod pod;

	if (place_is(record, "pausing resuming"))
		return number_of(record->place, "since") + SETTLE_MS;
	if (place_is(record, "running") && (!pod_peek(&pod, text_of(record->place, "pod")) ||
					    pod.phase >= POD_EVICTED || has_old_rules(record)))
		return 0;
	return end_of(record);
}

static void look_at_document(const char *name)
{
	const char *id = skip_prefix(name, SANDBOX_DOCUMENTS);
	AUTO(cJSON_Delete) cJSON *template = id ? NULL : gateway.documents->peek(name);
	AUTO(record_release) struct sandbox_record record = { 0 };

	if (builds_run(template))
		begin_task(builds_finish, name);
	if (!id || !place_peek(&record, id, &(struct err){ 0 }))
		return;

	int64_t due = next_chore(&record);

	if (due <= unix_ms())
		begin_task(tend_sandbox, name);
	else
		remind(name, MIN(due, unix_ms() + RECORD_LOOK_MS));
}

static bool is_named_by_document(const struct pod *pod)
{
	AUTO(free) char *secret = xasprintf(SECRET_PREFIX "%s", pod->document);
	AUTO(buf_release) struct buf text = { 0 };

	return mirror_get(secrets.mirror, secret, &text) && strstr(buf_str(&text), pod->name);
}

static bool collect_pod(const char *name, struct err *err)
{
	struct pod pod;

	if (!pod_peek(&pod, name))
		return true;

	AUTO(cJSON_Delete) cJSON *latest = gateway.documents->read(pod.document, err);

	if (!latest && err->kind != ERR_NOT_FOUND)
		return false;
	if (!is_named_by_document(&pod)) {
		report_event("collecting the pod %s, which no record names", name);
		pod_delete(name);
	}
	return true;
}

/* A template's record is older than its build's pod, so if it is gone it has been deleted. */
static bool is_orphan(const struct pod *pod)
{
	AUTO(free) char *secret = xasprintf(SECRET_PREFIX "%s", pod->document);

	return !is_named_by_document(pod) &&
	       (pod->deadline <= unix_ms() ||
		(pod->role == POD_BUILD && !mirror_get(secrets.mirror, secret, NULL)));
}

/* A kubelet that has begun to wait for a pod does not heed a shorter grace period. */
static bool dismiss_pod(const char *name, struct err *err)
{
	struct pod pod;

	if (pod_peek(&pod, name))
		cJSON_Delete(pod_call(&pod, "end", NULL, err));
	return true;
}

static void look_at_pod(const char *name)
{
	struct pod pod;

	if (!pod_peek(&pod, name) || pod.role < POD_READY)
		return;
	if (*pod.document && pod.phase >= POD_EVICTED)
		remind(pod.document, 0);

	/* One that is starting may have missed its SIGTERM. One on a silent node is not ready. */
	if (pod.is_going && pod.runs && (pod.is_ready || unix_ms() - pod.created_at < POD_START_MS))
		begin_task(dismiss_pod, name);
	else if (*pod.document && !pod.is_going && is_orphan(&pod))
		begin_task(collect_pod, name);
	else
		remind(name, unix_ms() + POD_LOOK_MS);
}

static bool collect(const char *name, struct err *err)
{
	(void)name;
	return collect_store(err);
}

void do_chores(void)
{
	AUTO(strlist_release) struct strlist documents = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	static int64_t collect_at;

	if (!pods_elect_self())
		return;
	mirror_take_due(pods.mirror, unix_ms(), &names);
	for (size_t i = 0; i < names.count; i++)
		look_at_pod(names.items[i]);
	mirror_take_due(secrets.mirror, unix_ms(), &documents);
	for (size_t i = 0; i < documents.count; i++)
		if (skip_prefix(documents.items[i], SECRET_PREFIX))
			look_at_document(documents.items[i] + strlen(SECRET_PREFIX));
	pods_fill_pool();
	if (unix_ms() >= collect_at) {
		collect_at = unix_ms() + COLLECT_MS;
		begin_task(collect, "the store");
	}
}
