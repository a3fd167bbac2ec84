/* The list of what the checks have found. */
#include "cmd/doctor/doctor.h"

void doctor_note(struct doctor *doctor, const char *name, const char *status, const char *detail,
		 const char *hint)
{
	cJSON *check = json_add_object(doctor->checks, NULL);

	json_add_string(check, "name", name);
	json_add_string(check, "status", status);
	json_add_string(check, "detail", detail);
	json_add_string(check, "hint", hint && *hint ? hint : NULL);
}

void doctor_fail(struct doctor *doctor, const char *name, const struct err *err)
{
	doctor->failed = true;
	doctor_note(doctor, name, "failed", err->message, err->hint);
}
