#include "serve/gateway/kubernetes/pod_state.h"

#include <stdio.h>
#include <time.h>

#include "serve/gateway/kubernetes/mirror.h"
#include "util/text.h"

#define COPY(to, text) snprintf(to, sizeof(to), "%s", text)

const char *const pod_roles[] = { "", "gateway", "ready", "sandbox", "build", NULL };

static const cJSON *condition(const cJSON *status, const char *type, const char *value)
{
	const cJSON *each;

	cJSON_ArrayForEach(each, json_get(status, "conditions"))
		if (streq(text_of(each, "type"), type) && streq(text_of(each, "status"), value))
			return each;
	return NULL;
}

static enum pod_phase because(struct pod *pod, enum pod_phase phase, const char *what,
			      const char *detail)
{
	snprintf(pod->reason, sizeof(pod->reason), "%s%s%s", what, *detail ? ": " : "", detail);
	return phase;
}

static enum pod_phase read_phase(struct pod *pod, const cJSON *object)
{
	const cJSON *status = json_get(object, "status");
	const cJSON *container = cJSON_GetArrayItem(json_get(status, "containerStatuses"), 0);
	const cJSON *ended = json_get(json_get(container, "state"), "terminated");
	const char *waiting = text_of(json_get(json_get(container, "state"), "waiting"), "reason");
	const cJSON *disruption = condition(status, "DisruptionTarget", "True");
	const cJSON *unplaced = condition(status, "PodScheduled", "False");
	const char *reason = text_of(status, "reason");
	bool is_ready = pod->is_ready = condition(status, "Ready", "True");

	pod->runs = json_get(json_get(container, "state"), "running");
	if (skip_prefix(reason, "OutOf"))
		return because(pod, POD_NO_ROOM, "its node refused the pod", reason);
	if (ended || word_is_listed(text_of(status, "phase"), "Failed Succeeded"))
		return because(pod, POD_LOST, "its pod has ended",
			       *reason ? reason : text_of(ended, "reason"));
	if (!is_ready &&
	    word_is_listed(text_of(disruption, "reason"), "DeletionByTaintManager DeletionByPodGC"))
		return because(pod, POD_LOST, "its node does not answer", "");
	if (disruption)
		return POD_EVICTED;
	if (json_get(json_get(object, "metadata"), "deletionTimestamp"))
		return because(pod, POD_LOST, "its pod was deleted", "");
	if (is_ready && *pod->address)
		return POD_SERVING;
	if (streq(text_of(unplaced, "reason"), "Unschedulable"))
		return because(pod, POD_NO_ROOM, "no node has room", text_of(unplaced, "message"));
	if (strstr(waiting, "Err") || strstr(waiting, "BackOff") || strstr(waiting, "Invalid"))
		return because(pod, POD_STUCK, "its container cannot start", waiting);
	return *text_of(json_get(object, "spec"), "nodeName") ? POD_STARTING : POD_UNPLACED;
}

void pod_read(struct pod *pod, const cJSON *object)
{
	const cJSON *metadata = json_get(object, "metadata");
	const cJSON *notes = json_get(metadata, "annotations");
	struct tm created = { 0 };
	uint64_t deadline;

	*pod = (struct pod){ .version = object_version(object) };
	COPY(pod->name, text_of(metadata, "name"));
	COPY(pod->address, text_of(json_get(object, "status"), "podIP"));
	COPY(pod->shape, text_of(notes, SHAPE_NOTE));
	COPY(pod->document, text_of(notes, DOCUMENT_NOTE));
	if (parse_uint(text_of(notes, DEADLINE_NOTE), 0, JSON_MAX_INT, &deadline))
		pod->deadline = (int64_t)deadline;
	if (strptime(text_of(metadata, "creationTimestamp"), "%Y-%m-%dT%H:%M:%S", &created))
		pod->created_at = timegm(&created) * INT64_C(1000);
	for (enum pod_role role = POD_GATEWAY; pod_roles[role]; role++)
		if (streq(text_of(json_get(metadata, "labels"), COMPONENT_LABEL), pod_roles[role]))
			pod->role = role;
	pod->is_going =
		json_int(json_get(metadata, "deletionGracePeriodSeconds"), 0, 1, &(int64_t){ 0 });
	pod->phase = read_phase(pod, object);
}
