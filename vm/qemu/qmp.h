/* A QMP connection to one QEMU process. One thread at a time may use it. */
#ifndef ESQ_VM_QEMU_QMP_H
#define ESQ_VM_QEMU_QMP_H

#include "util/json.h"

struct qmp {
	int socket;
	struct buf in;
	bool negotiated;
};

/*
 * Blocks until QEMU answers, for a minute at most. Takes arguments, which may be NULL. The caller
 * owns the result. Unless it is -1, fd is passed along with the command.
 */
cJSON *qmp_query(struct qmp *qmp, const char *command, cJSON *arguments, int fd, struct err *err);

/* An object of arguments that starts with one string. */
cJSON *qmp_argument(const char *key, const char *value);

/* For a command whose result does not matter. */
bool qmp_call(struct qmp *qmp, const char *command, cJSON *arguments, struct err *err);

/* Returns when QEMU reports any event, or after a short while: time to ask for a state again. */
void qmp_wait_for_change(struct qmp *qmp);

void qmp_close(struct qmp *qmp);

#endif
