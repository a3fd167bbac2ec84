/* Decides whom a request is for, and whether its sender may ask. */
#ifndef ESQ_SERVE_GATEWAY_ADMISSION_H
#define ESQ_SERVE_GATEWAY_ADMISSION_H

#include "serve/http/router.h"

/* The gateway's find_route. It gives the request its struct call. */
const struct route *gateway_admit(struct request *request, struct err *err);

/* Reads PORT-ID from the start of a Host header. The caller frees the id; NULL if there is none. */
char *sandbox_in_host(const char *host, uint16_t *port);

#endif
