/* The use of resources, in E2B's form and in Prometheus's. */
#include "serve/gateway/call.h"
#include "serve/gateway/routes.h"
#include "serve/gateway/usage.h"
#include "util/text.h"

static cJSON *describe_sample(const struct sandbox_record *record, const cJSON *sample,
			      int64_t unix_ms)
{
	cJSON *metric = cJSON_CreateObject();

	json_add_time(metric, "timestamp", unix_ms);
	json_add_int(metric, "timestampUnix", unix_ms / 1000);
	json_add_int(metric, "cpuCount", record->cpus);
	pick_fields(
		metric, sample,
		STRINGS("cpuUsedPct", "memUsed", "memTotal", "memCache", "diskUsed", "diskTotal"));
	return metric;
}

static int64_t time_of(const cJSON *sample)
{
	int64_t unix_ms = 0;

	json_int(json_get(sample, "unixMs"), 0, JSON_MAX_INT, &unix_ms);
	return unix_ms;
}

bool gateway_metrics(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);
	int64_t start = 0, end = JSON_MAX_INT;

	if (!query_int(request, "start", 0, JSON_MAX_INT, &start, err) ||
	    !query_int(request, "end", 0, JSON_MAX_INT, &end, err) ||
	    !call_find_sandbox(request, request->segments.items[0], err))
		return false;

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(call->client, "GET", "/esq/v1/usage?all", NULL, err);
	const cJSON *sample;

	if (!reply && err->code != ERR_NOT_RUNNING)
		return false;

	cJSON *metrics = cJSON_CreateArray();

	cJSON_ArrayForEach(sample, json_get(reply, "samples"))
		if (time_of(sample) / 1000 >= start && time_of(sample) / 1000 <= end)
			json_add(metrics, NULL,
				 describe_sample(&call->record, sample, time_of(sample)));
	return reply_status(request, 200, metrics);
}

bool gateway_latest_metrics(struct request *request, struct err *err)
{
	const char *given = strlist_get_env(&request->query, "sandbox_ids");
	AUTO(free) char *list = xstrdup(given ? given : "");
	AUTO(strlist_release) struct strlist ids = { 0 };
	AUTO(survey_release) struct survey survey = { 0 };

	if (!given)
		return err_set(err, ERR_INVALID, "name the sandboxes in sandbox_ids");
	for (char *rest = list; rest;)
		strlist_add(&ids, strsep(&rest, ","));
	if (!survey_take(&survey, call_of(request)->key, &ids, err))
		return false;

	cJSON *reply = cJSON_CreateObject();
	cJSON *sandboxes = json_add_object(reply, "sandboxes");

	for (const struct surveyed *each = survey.items; each < survey.items + survey.count; each++)
		if (each->usage)
			json_add(sandboxes, each->record.id,
				 describe_sample(&each->record, each->usage, time_of(each->usage)));
	return reply_status(request, 200, reply);
}

static const struct {
	const char *name, *key, *help;
	double divisor;
} figures[] = {
	{ "cpu_seconds_total", "cpuBusyMs", "Time that the guest's CPUs have been busy.", 1000 },
	{ "memory_used_bytes", "memUsed", "Memory that the guest cannot free.", 1 },
	{ "memory_cache_bytes", "memCache", "The guest's page cache.", 1 },
	{ "memory_size_bytes", "memTotal", "Memory that the guest has.", 1 },
	{ "disk_used_bytes", "diskUsed", "Space in use on the guest's disk.", 1 },
	{ "disk_size_bytes", "diskTotal", "The size of the guest's disk.", 1 },
};

static void begin_family(struct buf *out, const char *name, const char *help)
{
	buf_printf(out, "# HELP esq_sandbox_%s %s\n# TYPE esq_sandbox_%s %s\n", name, help, name,
		   has_suffix(name, "_total") ? "counter" : "gauge");
}

static void add_value(struct buf *out, const char *name, const struct sandbox_record *record,
		      double value)
{
	buf_printf(out, "esq_sandbox_%s{sandbox=\"%s\",template=\"", name, record->id);
	for (const char *at = template_of(record); *at; at++) {
		if (strchr("\\\"\n", *at))
			buf_add_byte(out, '\\');
		buf_add_byte(out, *at == '\n' ? 'n' : (unsigned char)*at);
	}
	buf_printf(out, "\"} %.15g\n", value);
}

bool gateway_prometheus(struct request *request, struct err *err)
{
	AUTO(survey_release) struct survey survey = { 0 };
	AUTO(buf_release) struct buf out = { 0 };
	size_t paused = 0;

	if (!survey_take(&survey, call_of(request)->key, NULL, err))
		return false;

	const struct surveyed *each, *end = survey.items + survey.count;

	begin_family(&out, "up", "Whether the guest of a sandbox that is not paused has answered.");
	for (each = survey.items; each < end; each++)
		if (!each->runs)
			paused++;
		else
			add_value(&out, "up", &each->record, each->usage != NULL);
	begin_family(&out, "cpus", "The guest's CPUs.");
	for (each = survey.items; each < end; each++)
		add_value(&out, "cpus", &each->record, (double)each->record.cpus);
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		begin_family(&out, figures[i].name, figures[i].help);
		for (each = survey.items; each < end; each++)
			if (each->usage)
				add_value(&out, figures[i].name, &each->record,
					  cJSON_GetNumberValue(
						  json_get(each->usage, figures[i].key)) /
						  figures[i].divisor);
	}
	buf_printf(&out,
		   "# HELP esq_sandboxes The sandboxes of this key.\n# TYPE esq_sandboxes gauge\n"
		   "esq_sandboxes{state=\"running\"} %zu\nesq_sandboxes{state=\"paused\"} %zu\n",
		   survey.count - paused, paused);
	return reply_bytes(request, "text/plain; version=0.0.4; charset=utf-8", out.data, out.len);
}
