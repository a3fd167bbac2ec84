/* How errors, notes and warnings travel between an owner and its clients. */
#ifndef ESQ_SANDBOX_ERRORS_H
#define ESQ_SANDBOX_ERRORS_H

#include "util/json.h"
#include "util/report.h"

unsigned status_for_error(enum err_kind kind);
enum err_kind error_for_status(unsigned status);

/* Adds error and code, and hint and detail where there are any. */
void error_to_json(cJSON *object, const struct err *err);

/* kind is for an object with no known code, as from another server. Returns false. Accepts NULL. */
bool error_from_json(struct err *err, enum err_kind kind, const cJSON *object);

/* Sets notes and warnings, where there are any. */
void reports_to_json(cJSON *object, const struct reports *reports);

/* Reports them here. Accepts NULL. */
void report_from_json(const cJSON *object);

#endif
