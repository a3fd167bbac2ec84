#include "serve/gateway/settings.h"

#include "serve/gateway/gateway.h"
#include "serve/gateway/network_rules.h"
#include "util/text.h"

#define RETENTION_MAX_SECONDS (INT64_C(100) * 366 * 86400)
#define METADATA_MAX 1000

bool read_lifetime(const cJSON *body, const char *key, int64_t usual_seconds, int64_t *ms,
		   struct err *err)
{
	int64_t most = gateway.limits.lifetime_ms / 1000, seconds = MIN(usual_seconds, most);

	if (!field_int(body, key, 0, most, &seconds, err))
		return err_hint(err,
				"the operator sets that limit with `esq gateway --max-timeout`");
	*ms = seconds * 1000;
	return true;
}

bool read_retention(const cJSON *body, struct sandbox_record *record, struct err *err)
{
	int64_t seconds = 0;

	if (!field_int(body, "pausedRetentionSeconds", 1, RETENTION_MAX_SECONDS, &seconds, err))
		return false;
	record->retention_ms = seconds * 1000;
	return true;
}

static bool asks_for(const cJSON *value)
{
	return value && !cJSON_IsNull(value) &&
	       (value->child || !(cJSON_IsArray(value) || cJSON_IsObject(value)));
}

/* The SDKs send some of what esq lacks as empty lists and objects. */
static bool refuse_others(struct request *request, const cJSON *object, const char *served,
			  struct err *err)
{
	const cJSON *field;

	cJSON_ArrayForEach(field, object)
		if (asks_for(field) && !word_is_listed(field->string, served))
			return request_refuse(request, 501, err,
					      "esq does not support a sandbox's '%.64s'",
					      field->string);
	return true;
}

static bool check_rules(struct request *request, const struct sandbox_record *record,
			struct err *err)
{
	if (network_rules_check(record, err))
		return true;

	const struct err why = *err;

	return why.kind == ERR_USAGE && refuse_feature(request, why.message, err);
}

static void copy_fields(cJSON *to, const cJSON *from, const char *const *keys)
{
	for (; *keys; keys++) {
		const cJSON *value = json_get(from, *keys);

		cJSON_DeleteItemFromObjectCaseSensitive(to, *keys);
		if (value && !cJSON_IsNull(value))
			json_add(to, *keys, cJSON_Duplicate(value, true));
	}
}

static bool read_internet_access(const cJSON *body, struct sandbox_record *record, struct err *err)
{
	bool allowed = true, valid = field_bool(body, "allow_internet_access", &allowed, err);

	record->no_internet = !allowed;
	return valid;
}

static bool read_network(struct request *request, const cJSON *given, struct sandbox_record *record,
			 struct err *err)
{
	bool is_public = true, exposes_loopback = true;
	const char *mask = "";

	if (!given)
		return true;
	if (!cJSON_IsObject(given))
		return err_set(err, ERR_INVALID, "network must be an object");
	record->network = cJSON_CreateObject();
	copy_fields(record->network, given,
		    STRINGS("allowOut", "denyOut", "allowPublicTraffic", "exposeLocalhostPorts",
			    "maskRequestHost"));
	if (!refuse_others(
		    request, given,
		    "allowOut denyOut allowPublicTraffic exposeLocalhostPorts maskRequestHost",
		    err) ||
	    !field_bool(record->network, "allowPublicTraffic", &is_public, err) ||
	    !field_bool(record->network, "exposeLocalhostPorts", &exposes_loopback, err) ||
	    !field_string(record->network, "maskRequestHost", &mask, err))
		return false;
	record->private_ports = !is_public;
	for (; *mask; mask++)
		if (*mask <= ' ' || *mask > '~')
			return err_set(err, ERR_INVALID, "maskRequestHost must be a host's name");
	return exposes_loopback || refuse_feature(request, "exposeLocalhostPorts: false", err);
}

bool read_network_update(struct request *request, const cJSON *body, struct sandbox_record *record,
			 struct err *err)
{
	if (!record->network)
		record->network = cJSON_CreateObject();
	copy_fields(record->network, body, STRINGS("allowOut", "denyOut"));
	return refuse_others(request, body, "allowOut denyOut allow_internet_access", err) &&
	       read_internet_access(body, record, err) && check_rules(request, record, err);
}

static bool read_metadata(const cJSON *given, struct sandbox_record *record, struct err *err)
{
	bool valid = !given || (cJSON_IsObject(given) && cJSON_GetArraySize(given) <= METADATA_MAX);
	const cJSON *value;

	cJSON_ArrayForEach(value, given)
		valid &= cJSON_IsString(value);
	record->metadata = cJSON_Duplicate(given, true);
	return valid || err_set(err, ERR_INVALID,
				"metadata must be an object of %d strings at most", METADATA_MAX);
}

static bool read_lifecycle(const cJSON *body, struct sandbox_record *record, struct err *err)
{
	const cJSON *resume = json_get(body, "autoResume");
	bool keeps_memory = true;

	if (resume && !cJSON_IsObject(resume))
		return err_set(err, ERR_INVALID, "autoResume must be an object");
	if (!field_bool(body, "autoPause", &record->auto_pause, err) ||
	    !field_bool(body, "autoPauseMemory", &keeps_memory, err) ||
	    !field_bool(resume, "enabled", &record->auto_resume, err))
		return false;
	record->auto_pause_drops_memory = !keeps_memory;
	return keeps_memory || !record->auto_resume ||
	       err_set(err, ERR_INVALID, "autoResume needs the memory, so keep autoPauseMemory");
}

/* "secure" asks for tokens, which every sandbox has. */
bool read_settings(struct request *request, const cJSON *body, struct sandbox_record *record,
		   struct err *err)
{
	const struct spec_field *cpus = SPEC_FIELD(machine.cpus);
	const struct spec_field *memory = SPEC_FIELD(machine.memory_mib);

	return refuse_others(request, body,
			     "templateID timeout metadata envVars cpuCount memoryMB autoPause "
			     "autoPauseMemory autoResume pausedRetentionSeconds "
			     "allow_internet_access network secure",
			     err) &&
	       field_int(body, "cpuCount", cpus->min, cpus->max, &record->cpus, err) &&
	       field_int(body, "memoryMB", memory->min, memory->max, &record->memory_mib, err) &&
	       read_metadata(json_get(body, "metadata"), record, err) &&
	       read_lifecycle(body, record, err) && read_retention(body, record, err) &&
	       read_internet_access(body, record, err) &&
	       read_network(request, json_get(body, "network"), record, err) &&
	       check_rules(request, record, err);
}
