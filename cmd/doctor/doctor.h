/* What the checks of `esq doctor` share. */
#ifndef ESQ_CMD_DOCTOR_DOCTOR_H
#define ESQ_CMD_DOCTOR_DOCTOR_H

#include "image/fetch/qemu_install.h"
#include "vm/options.h"

struct doctor {
	const struct arch *arch;
	struct store store;
	struct qemu_install *qemu; /* NULL if there is none yet */
	cJSON *checks;
	bool fix, self_test, failed;
};

/* status is ok, warning, fixed or skipped. hint may be NULL. */
void doctor_note(struct doctor *doctor, const char *name, const char *status, const char *detail,
		 const char *hint);

void doctor_fail(struct doctor *doctor, const char *name, const struct err *err);

/* Adds a text, which may be NULL. In a self-test's report, the home folder becomes ~. */
void doctor_add_text(const struct doctor *doctor, cJSON *object, const char *key, const char *text);

/* Each adds at least one check. */
void doctor_check_config(struct doctor *doctor);
void doctor_check_sandboxes(struct doctor *doctor);

/* The same. It leaves this process in a directory that is gone; after a signal, it ends it. */
void doctor_self_test(struct doctor *doctor, enum accel accel);

#endif
