/* The task's input and output. It serves one call, so a failure ends the process. */
#ifndef ESQ_AGENT_TASKS_ENVD_RECORDS_H
#define ESQ_AGENT_TASKS_ENVD_RECORDS_H

#include "mux/envd_files.h"
#include "mux/record.h"

/* Reads one record into storage, and nothing past it. False at the end of the input. */
bool envd_receive(int fd, struct buf *storage, struct record *record);

/* Writes the records to stdout, and empties the buffer. */
void envd_send(struct buf *records);

void envd_add_failure(struct buf *out, enum envd_failure failure, const char *message);

_Noreturn void envd_fail(enum envd_failure failure, const char *format, ...) PRINTF(2, 3);

/* For errno, as "cannot VERB PATH: reason". */
_Noreturn void envd_fail_to(const char *verb, const char *path);

#endif
