/* Any JSON is refused, or gives a spec that can be written and read again. */
#include "tests/fuzz/fuzz.h"

#include "sandbox/migrate.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(spec_release) struct sandbox_spec again = { 0 };
	struct err err;
	AUTO(cJSON_Delete) cJSON *object = json_parse((const char *)data, size, &err);

	if (!object ||
	    !(json_get(object, "options") ? migrate_spec : spec_from_json)(&spec, object, &err))
		return 0;

	AUTO(cJSON_Delete) cJSON *written = spec_to_json(&spec, true);

	assert(spec_from_json(&again, written, &err));
	return 0;
}
