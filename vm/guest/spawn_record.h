/* The record that asks the agent for a command, and what its last answer means. No I/O. */
#ifndef ESQ_VM_GUEST_SPAWN_RECORD_H
#define ESQ_VM_GUEST_SPAWN_RECORD_H

#include "mux/record.h"
#include "vm/guest/process.h"

void spawn_add_record(struct buf *out, const struct process_spec *spec);

/* Copies of what an error may have to name. An action sets only `job`, but JOB_RUN all. */
struct spawn_names {
	char *program, *cwd, *user, *job;
};

struct spawn_names spawn_names(const struct process_spec *spec);
void spawn_names_release(struct spawn_names *names);

/* Reads a RECORD_FAILED. */
enum process_failure spawn_failure(const struct record *record, const struct spawn_names *names,
				   struct err *err);

/* Reads a RECORD_EXITED. The duration is left alone unless the record has one. */
void spawn_read_result(const struct record *record, bool had_grace, struct process_result *result);

#endif
