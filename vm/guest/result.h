/* How a command ended, as JSON. */
#ifndef ESQ_VM_GUEST_RESULT_H
#define ESQ_VM_GUEST_RESULT_H

#include "util/json.h"
#include "vm/guest/process.h"

/* Adds exitCode, signal, timedOut, outputLimitExceeded and durationMs. */
void process_result_to_json(cJSON *object, const struct process_result *result);

/* The reverse. False unless there is an exit code or a signal. */
bool process_result_parse(struct process_result *result, const cJSON *object);

#endif
