#include "serve/gateway/descriptions.h"

#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/keys.h"

static cJSON *describe_names(const struct sandbox_record *record)
{
	cJSON *object = cJSON_CreateObject();

	json_add_string(object, "sandboxID", record->id);
	json_add_string(object, "templateID", record->template_id);
	if (record->alias)
		json_add_string(object, "alias", record->alias);
	json_add_string(object, "clientID", "esq");
	json_add_string(object, "envdVersion", ENVD_VERSION);

	/* Without it, the SDKs would send the user's code to E2B's cloud. */
	json_add_string(object, "domain", gateway.domain);
	return object;
}

void add_access_tokens(cJSON *object, const struct sandbox_record *record)
{
	json_add_string(object, "envdAccessToken", token_for("envd", record->id).text);
	json_add_string(object, "trafficAccessToken", token_for("traffic", record->id).text);
}

cJSON *describe_access(const struct sandbox_record *record)
{
	cJSON *object = describe_names(record);

	add_access_tokens(object, record);
	return object;
}

static void add_retention(cJSON *object, const struct sandbox_record *record, bool runs)
{
	if (record->retention_ms)
		json_add_int(object, "pausedRetentionSeconds", record->retention_ms / 1000);
	else
		json_add_null(object, "pausedRetentionSeconds");
	if (record->retention_ms && record->paused_at && !runs)
		json_add_time(object, "expiresAt", record->paused_at + record->retention_ms);
	else
		json_add_null(object, "expiresAt");
}

cJSON *describe_details(const struct sandbox_record *record, const struct client *client)
{
	cJSON *object = describe_names(record);
	cJSON *lifecycle = json_add_object(object, "lifecycle");
	bool runs = gateway.backend->runs(client);

	json_add_string(object, "state", runs ? "running" : "paused");
	if (!runs)
		json_add_string(object, "pauseMode",
				gateway.backend->has_memory(client) ? "full" : "filesystem");
	json_add_time(object, "startedAt", record->started_at);
	json_add_time(object, "endAt",
		      record->paused_at && !runs ? record->paused_at : record->end_at);
	json_add_int(object, "cpuCount", record->cpus);
	json_add_int(object, "memoryMB", record->memory_mib);
	json_add_int(object, "diskSizeMB", record->disk_mib);
	add_retention(object, record, runs);
	json_add(object, "metadata",
		 record->metadata ? cJSON_Duplicate(record->metadata, true) : cJSON_CreateObject());
	if (record->network)
		json_add(object, "network", cJSON_Duplicate(record->network, true));
	json_add_bool(object, "allowInternetAccess", !record->no_internet);
	json_add_bool(lifecycle, "autoResume", record->auto_resume);
	json_add_string(lifecycle, "onTimeout", record->auto_pause ? "pause" : "kill");
	return object;
}
