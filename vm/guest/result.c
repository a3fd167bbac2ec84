#include "vm/guest/result.h"

void process_result_to_json(cJSON *object, const struct process_result *result)
{
	if (result->signal) {
		json_add_null(object, "exitCode");
		json_add_int(object, "signal", result->signal);
	} else {
		json_add_int(object, "exitCode", result->exit_code);
		json_add_null(object, "signal");
	}
	json_add_bool(object, "timedOut", result->timed_out);
	json_add_bool(object, "outputLimitExceeded", result->output_limit_exceeded);
	json_add_int(object, "durationMs", result->duration_ms);
}

bool process_result_parse(struct process_result *result, const cJSON *object)
{
	int64_t exit_code = -1, signal = 0, duration_ms = 0;
	bool valid = json_int(json_get(object, "signal"), 1, 127, &signal) ||
		     json_int(json_get(object, "exitCode"), 0, 255, &exit_code);

	json_int(json_get(object, "durationMs"), 0, JSON_MAX_INT, &duration_ms);
	*result = (struct process_result){
		.exit_code = (int)exit_code,
		.signal = (int)signal,
		.timed_out = cJSON_IsTrue(json_get(object, "timedOut")),
		.output_limit_exceeded = cJSON_IsTrue(json_get(object, "outputLimitExceeded")),
		.duration_ms = duration_ms,
	};
	return valid;
}
