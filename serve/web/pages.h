/* The pages, and the files that they load. Their routes are named in serve/api/routes.h. */
#ifndef ESQ_SERVE_WEB_PAGES_H
#define ESQ_SERVE_WEB_PAGES_H

#include "serve/http/request.h"

/* A file of serve/web/static. */
bool reply_web_file(struct request *request, const char *name, struct err *err);

/* The file of xterm.js that the end of the request's path names. */
bool reply_xterm_file(struct request *request, const struct store *store, struct err *err);

#endif
