/* What the checks of `esq doctor` share. */
#ifndef ESQ_CMD_DOCTOR_DOCTOR_H
#define ESQ_CMD_DOCTOR_DOCTOR_H

#include "image/fetch/qemu_install.h"

struct doctor {
	const struct arch *arch;
	struct store store;
	struct qemu_install *qemu; /* NULL if there is none yet */
	cJSON *checks;
	bool fix, failed;
};

/* status is ok, warning or fixed. hint may be NULL. */
void doctor_note(struct doctor *doctor, const char *name, const char *status, const char *detail,
		 const char *hint);

void doctor_fail(struct doctor *doctor, const char *name, const struct err *err);

/* Each adds at least one check. */
void doctor_check_config(struct doctor *doctor);
void doctor_check_sandboxes(struct doctor *doctor);

#endif
