#include "serve/gateway/kubernetes/pods.h"

#include <inttypes.h>
#include <pthread.h>
#include <sodium.h>

#include "serve/gateway/call.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/kubernetes/api.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/records.h"
#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"

/* What QEMU and esq need beside the guest's memory. A checkpoint needs as much again. */
#define OVERHEAD_MIB 256
#define STORAGE_REQUEST_MIB 1024

#define POOL_STEP 16
#define POOL_RETRY_MS 10000

static cJSON *pod_template;
static struct short_text usual_shape;

static void summarize(const cJSON *object, struct buf *summary)
{
	struct pod pod;

	pod_read(&pod, object);
	buf_add(summary, &pod, sizeof(pod));
}

struct watch pods = { "pods", summarize };

static cJSON *object_at(cJSON *parent, const char *key)
{
	return json_get(parent, key) ? json_get(parent, key) : json_add_object(parent, key);
}

PRINTF(3, 4) static void set_text(cJSON *object, const char *key, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *text = xvasprintf(format, args);
	va_end(args);
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	json_add_string(object, key, text);
}

static cJSON *container_of(const cJSON *object)
{
	return cJSON_GetArrayItem(json_get(json_get(object, "spec"), "containers"), 0);
}

static cJSON *sized_pod(int64_t cpus, int64_t memory_mib)
{
	cJSON *object = cJSON_Duplicate(pod_template, true);
	cJSON *resources = object_at(container_of(object), "resources");
	cJSON *requests = object_at(resources, "requests");
	cJSON *limits = object_at(resources, "limits");

	set_text(requests, "cpu", "%" PRId64 "m", cpus * gateway.cluster.cpu_share * 10);
	set_text(requests, "memory", "%" PRId64 "Mi", memory_mib + OVERHEAD_MIB);
	set_text(requests, "ephemeral-storage", "%dMi", STORAGE_REQUEST_MIB);
	set_text(limits, "cpu", "%" PRId64, cpus + 1);
	set_text(limits, "memory", "%" PRId64 "Mi", 2 * (memory_mib + OVERHEAD_MIB));
	set_text(limits, "ephemeral-storage", "%" PRId64 "Mi",
		 2 * (gateway.limits.disk_mib + memory_mib) + STORAGE_REQUEST_MIB);
	return object;
}

static struct short_text shape_of(int64_t cpus, int64_t memory_mib)
{
	AUTO(cJSON_Delete) cJSON *object = sized_pod(cpus, memory_mib);
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, object);
	return short_digest(text.data, text.len);
}

/* A drain refuses to evict a pod that has no controller. */
static void add_owner(const cJSON *object)
{
	cJSON *owner = json_add_object(
		json_add_array(object_at(pod_template, "metadata"), "ownerReferences"), NULL);

	pick_fields(owner, object, STRINGS("apiVersion", "kind"));
	pick_fields(owner, json_get(object, "metadata"), STRINGS("name", "uid"));
	json_add_bool(owner, "controller", true);
}

bool pods_open(struct err *err)
{
	AUTO(cJSON_Delete) cJSON *object = api_call("GET", "podtemplates/esq-sandbox", NULL, err);

	pod_template = cJSON_DetachItemFromObjectCaseSensitive(object, "template");
	if (!cJSON_IsArray(json_get(container_of(pod_template), "env")))
		return object && err_set(err, ERR_INVALID,
					 "the PodTemplate esq-sandbox is not one "
					 "from `esq gateway manifests`");
	add_owner(object);
	usual_shape = shape_of(gateway.base.machine.cpus, gateway.base.machine.memory_mib);
	return watch_open(&pods, "app.kubernetes.io/name=esq", true, err);
}

bool pod_peek(struct pod *pod, const char *name)
{
	AUTO(buf_release) struct buf summary = { 0 };

	if (!mirror_get(pods.mirror, name, &summary))
		return false;
	memcpy(pod, summary.data, sizeof(*pod));
	return true;
}

bool pod_find(struct pod *pod, const char *name, struct err *err)
{
	if (pod_peek(pod, name))
		return true;
	if (!watch_refresh(&pods, name, err))
		return false;
	if (!pod_peek(pod, name))
		*pod = (struct pod){ .reason = "its pod was deleted", .phase = POD_LOST };
	return true;
}

static void add_wish(cJSON *object, const struct pod_wish *wish)
{
	cJSON *metadata = object_at(object, "metadata");
	cJSON *notes = object_at(metadata, "annotations");

	set_text(object_at(metadata, "labels"), COMPONENT_LABEL, "%s", pod_roles[wish->role]);
	if (!wish->document)
		return;
	set_text(notes, DOCUMENT_NOTE, "%s", wish->document);
	set_text(notes, DEADLINE_NOTE, "%" PRId64, unix_ms() + POD_START_MS + wish->within_ms);
}

static void add_variable(cJSON *object, const char *name, const char *value)
{
	cJSON *variable = json_add_object(json_get(container_of(object), "env"), NULL);

	json_add_string(variable, "name", name);
	json_add_string(variable, "value", value);
}

static bool make_pod(struct pod *pod, const struct pod_wish *wish, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *object = sized_pod(wish->cpus, wish->memory_mib);
	AUTO(free) char *id = record_new_id();
	AUTO(free) char *name = xasprintf("esq-%s", id + 1);
	const struct token credential = token_for("pod", name);
	cJSON *metadata = object_at(object, "metadata");

	set_text(metadata, "name", "%s", name);
	set_text(object_at(metadata, "annotations"), SHAPE_NOTE, "%s",
		 shape_of(wish->cpus, wish->memory_mib).text);
	add_wish(object, wish);
	add_variable(object, POD_CREDENTIAL_VARIABLE,
		     short_digest(credential.text, strlen(credential.text)).text);
	if (wish->role == POD_READY)
		add_variable(object, POD_WARMS_VARIABLE, "1");

	AUTO(cJSON_Delete) cJSON *made = watch_send(&pods, "POST", NULL, object, err);

	pod_read(pod, made);
	return made;
}

struct choice {
	struct pod best;
	uint32_t equals;
};

/* At random among the best, so that two gateways seldom want the same. */
static void consider(const char *name, void *summary, void *context)
{
	const struct pod *pod = summary;
	struct choice *choice = context;

	(void)name;
	if (pod->role != POD_READY || pod->is_reserved || !streq(pod->shape, usual_shape.text) ||
	    (pod->phase != POD_SERVING && pod->phase != POD_STARTING) ||
	    pod->phase < choice->best.phase)
		return;
	if (pod->phase > choice->best.phase)
		choice->equals = 0;
	if (!randombytes_uniform(++choice->equals))
		choice->best = *pod;
}

static void reserve(const char *name, void *summary, void *is_reserved)
{
	(void)name;
	((struct pod *)summary)->is_reserved = is_reserved != NULL;
}

static bool choose_ready_pod(struct pod *pod)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct choice choice = { 0 };

	pthread_mutex_lock(&lock);
	mirror_visit(pods.mirror, "", consider, &choice);
	if (choice.equals)
		mirror_visit(pods.mirror, choice.best.name, reserve, &choice);
	pthread_mutex_unlock(&lock);
	*pod = choice.best;
	return choice.equals;
}

/* The server takes the change only from whoever names the pod's latest version. */
static bool claim(struct pod *pod, const struct pod_wish *wish, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *patch = cJSON_CreateObject();

	add_wish(patch, wish);
	set_text(json_get(patch, "metadata"), "resourceVersion", "%" PRIu64, pod->version);

	AUTO(cJSON_Delete) cJSON *claimed = watch_send(&pods, "PATCH", pod->name, patch, err);

	/* The version that has outdated this one will end the reservation. */
	if (!claimed && !is_outdated(err))
		mirror_visit(pods.mirror, pod->name, reserve, NULL);
	return claimed;
}

static bool claim_or_make(struct pod *pod, const struct pod_wish *wish, struct err *err)
{
	bool is_usual = wish->role == POD_SANDBOX && wish->cpus == gateway.base.machine.cpus &&
			wish->memory_mib == gateway.base.machine.memory_mib;

	while (is_usual && choose_ready_pod(pod)) {
		if (claim(pod, wish, err))
			return true;
		if (!is_outdated(err) && err->kind != ERR_NOT_FOUND)
			return false;
		*err = (struct err){ 0 };
	}
	return make_pod(pod, wish, err);
}

static bool await_serving(struct pod *pod, const char *name, struct err *err)
{
	int64_t deadline = now_ms() + POD_START_MS;

	do {
		if (!pod_find(pod, name, err))
			return false;
		if (pod->phase == POD_SERVING)
			return true;
		if (pod->phase == POD_EVICTED)
			return err_outdated(err);
		if (pod->phase == POD_NO_ROOM) {
			err_set(err, ERR_BUSY,
				"the maximum number of concurrent sandboxes is reached, since %s",
				pod->reason);
			return err_hint(err,
					"kill one, ask for a smaller one, or have the operator "
					"add nodes");
		}
		if (pod->phase == POD_STUCK || pod->phase == POD_LOST)
			return err_set(err, ERR_FAILED, "cannot start the sandbox: %s",
				       pod->reason);
	} while (mirror_await(pods.mirror, name, pod->version, deadline));
	return err_set(err, ERR_TIMEOUT, "the sandbox's pod has not started in %d s",
		       POD_START_MS / 1000);
}

bool pod_take(struct pod *pod, const struct pod_wish *wish, struct err *err)
{
	struct pod taken;

	if (!claim_or_make(&taken, wish, err))
		return false;
	if (await_serving(pod, taken.name, err))
		return true;
	pod_delete(taken.name);
	return false;
}

/* With no grace period at all, the object would go before the processes do. */
static void delete_version(const char *name, uint64_t version)
{
	AUTO(cJSON_Delete) cJSON *options = cJSON_CreateObject();
	struct err err = { 0 };

	json_add_int(options, "gracePeriodSeconds", 1);
	if (version)
		set_text(json_add_object(options, "preconditions"), "resourceVersion", "%" PRIu64,
			 version);

	AUTO(cJSON_Delete) cJSON *reply = watch_send(&pods, "DELETE", name, options, &err);

	if (!reply && err.kind != ERR_NOT_FOUND && !is_outdated(&err))
		report_warning("cannot delete the pod %s: %s", name, err.message);
}

void pod_delete(const char *name)
{
	if (*name)
		delete_version(name, 0);
}

struct pool {
	int64_t count;
	struct pod spare[POOL_STEP];
	size_t spare_count;
};

/* One that has failed counts for a while, so that a lasting cause makes no flood of pods. */
static void count_ready(const char *name, void *summary, void *context)
{
	const struct pod *pod = summary;
	struct pool *pool = context;
	bool has_failed = pod->phase >= POD_EVICTED || skip_prefix(pod->reason, "its node refused");

	(void)name;
	if (pod->role != POD_READY || pod->is_going)
		return;
	if (streq(pod->shape, usual_shape.text) && pool->count < gateway.limits.ready &&
	    (!has_failed || unix_ms() - pod->created_at < POOL_RETRY_MS))
		pool->count++;
	else if (pool->spare_count < POOL_STEP)
		pool->spare[pool->spare_count++] = *pod;
}

void pods_fill_pool(void)
{
	const struct pod_wish wish = { POD_READY, .cpus = gateway.base.machine.cpus,
				       .memory_mib = gateway.base.machine.memory_mib };
	static int64_t retry_at;
	struct pool pool = { 0 };
	struct err err = { 0 };

	mirror_visit(pods.mirror, "", count_ready, &pool);

	/* By its version, since another gateway may have claimed it by now. */
	for (size_t i = 0; i < pool.spare_count; i++)
		delete_version(pool.spare[i].name, pool.spare[i].version);
	for (int64_t left = MIN(POOL_STEP, gateway.limits.ready - pool.count);
	     left > 0 && now_ms() >= retry_at; left--) {
		if (!make_pod(&(struct pod){ 0 }, &wish, &err)) {
			report_warning("cannot make a ready pod: %s", err.message);
			retry_at = now_ms() + POOL_RETRY_MS;
		}
	}
}

static void find_oldest_gateway(const char *name, void *summary, void *context)
{
	const struct pod *pod = summary;
	struct pod *oldest = context;

	(void)name;
	if (pod->role == POD_GATEWAY && pod->phase == POD_SERVING &&
	    (!*oldest->name || pod->created_at < oldest->created_at))
		*oldest = *pod;
}

bool pods_elect_self(void)
{
	struct pod oldest = { 0 };

	mirror_visit(pods.mirror, "", find_oldest_gateway, &oldest);
	return streq(oldest.address, gateway.cluster.address);
}
