/* Makes a guest's command behave like this process: its input, output, signals and status. */
#ifndef ESQ_CMD_CLI_RELAY_H
#define ESQ_CMD_CLI_RELAY_H

#include "vm/guest/process.h"

/* Completes a spec from what our standard descriptors are: the terminal's size, merged output. */
void relay_fit_spec(struct process_spec *spec);

/*
 * Runs the process, which was started from spec, to its end and frees it. NULL stands for a start
 * that filled err. Returns the exit status for esq, or -1 with err filled.
 */
int relay_run(struct process *process, const struct process_spec *spec, struct err *err);

/* The same, but the output and the result are printed as one object at the end. */
int relay_run_as_json(struct process *process, const struct process_spec *spec, struct err *err);

int status_of_result(const struct process_result *result);

/* Prints the error if the status for it is a command's, and otherwise returns -1. */
int status_of_failure(enum process_failure failure, const struct err *err);

#endif
