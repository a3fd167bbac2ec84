/* A watch of pods, as the API server sends it, and what a pod offers as a grant. */
#include "tests/fuzz/fuzz.h"

#include "serve/gateway/kubernetes/grant.h"
#include "serve/gateway/kubernetes/mirror.h"
#include "serve/gateway/kubernetes/pod_state.h"

static void summarize(const cJSON *object, struct buf *summary)
{
	struct pod pod;

	pod_read(&pod, object);
	assert(pod.version && (pod.phase != POD_SERVING || *pod.address));
	buf_add(summary, &pod, sizeof(pod));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct mirror *mirror = mirror_new(summarize);
	AUTO(buf_release) struct buf in = { 0 };

	buf_add(&in, data, size);
	assert(!grant_parse(buf_str(&in), 0, &(struct grant){ 0 }));
	if (mirror_take_events(mirror, &in))
		assert(!memchr(buf_str(&in), '\n', in.len));
	mirror_free(mirror);
	return 0;
}
