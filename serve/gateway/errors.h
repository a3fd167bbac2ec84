/* Failures in the three forms that E2B's SDKs expect, and in esq's own. */
#ifndef ESQ_SERVE_GATEWAY_ERRORS_H
#define ESQ_SERVE_GATEWAY_ERRORS_H

#include "serve/http/request.h"

void gateway_reply_error(struct request *request, const struct err *err);

/* Adds code and message, as the control API has them. */
void add_control_error(cJSON *object, unsigned status, const struct err *err);

#endif
