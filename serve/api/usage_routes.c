/* The guest's use of CPUs, memory and disk. It is measured only when someone asks. */
#include <poll.h>
#include <pthread.h>

#include "serve/api/routes.h"
#include "util/clock.h"

#define SAMPLES_KEPT 120
#define FRESH_MS 1000 /* a younger sample is not taken again */
#define FIRST_SPAN_MS 200
#define STALE_MS 60000 /* the share of CPU time is not averaged over more */
#define ANSWER_MS 5000

enum {
	CPU_BUSY,
	CPU_IDLE,
};

static const char *const keys[] = {
	[CPU_BUSY] = "cpuBusyMs",
	[CPU_IDLE] = "cpuIdleMs",
	"memTotal",
	"memUsed",
	"memCache",
	"diskTotal",
	"diskUsed",
};

struct sample {
	int64_t taken, unix_ms;
	int64_t values[ARRAY_SIZE(keys)];
	int64_t cpu_permyriad;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sample samples[SAMPLES_KEPT];
static size_t count;

static bool measure(const struct request *request, int64_t deadline, struct sample *sample,
		    struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	const struct run_io io = { .out = &text,
				   .cancel_fd = &request->lease.revoked_fd,
				   .deadline = deadline };
	struct process_spec spec = task_spec(STRINGS("usage"), false);

	spec.max_output = KIB;
	if (!task_run_with(vm_spawn(request->lease.vm, &spec, err), io, err))
		return false;

	AUTO(cJSON_Delete) cJSON *values = json_parse(buf_str(&text), text.len, err);

	*sample = (struct sample){ now_ms(), clock_ns(CLOCK_REALTIME) / NS_PER_MS };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!json_int(json_get(values, keys[i]), 0, JSON_MAX_INT, &sample->values[i]))
			return err_set(err, ERR_FAILED, "the guest sent bad figures");
	return true;
}

static bool add_sample(const struct request *request, int64_t deadline, struct err *err)
{
	struct sample before = samples[(count + SAMPLES_KEPT - 1) % SAMPLES_KEPT], now;

	if (count && now_ms() < before.taken + FRESH_MS)
		return true;
	if (!count || now_ms() > before.taken + STALE_MS) {
		if (!measure(request, deadline, &before, err))
			return false;
		poll(NULL, 0, FIRST_SPAN_MS);
	}
	if (!measure(request, deadline, &now, err))
		return false;

	/* A revert turns the guest's counts back. */
	double busy = (double)MAX(now.values[CPU_BUSY] - before.values[CPU_BUSY], 0);
	double idle = (double)MAX(now.values[CPU_IDLE] - before.values[CPU_IDLE], 0);

	now.cpu_permyriad = busy > 0 ? (int64_t)(10000 * busy / (busy + idle)) : 0;
	samples[count++ % SAMPLES_KEPT] = now;
	return true;
}

static void describe(const struct sample *sample, cJSON *array)
{
	cJSON *object = json_add_object(array, NULL);

	json_add_int(object, "unixMs", sample->unix_ms);
	json_add(object, "cpuUsedPct", cJSON_CreateNumber((double)sample->cpu_permyriad / 100));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		json_add_int(object, keys[i], sample->values[i]);
}

bool route_usage(struct request *request, struct err *err)
{
	size_t wanted = strlist_get_env(&request->query, "all") ? SAMPLES_KEPT : 1;
	int64_t deadline = now_ms() + ANSWER_MS;
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *array = json_add_array(reply, "samples");

	pthread_mutex_lock(&lock);
	bool added = add_sample(request, deadline, err);

	for (size_t i = count - MIN(count, wanted); i < count; i++)
		describe(&samples[i % SAMPLES_KEPT], array);
	pthread_mutex_unlock(&lock);
	return added && reply_json(request, take_ptr(&reply));
}
