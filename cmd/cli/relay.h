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

#endif
