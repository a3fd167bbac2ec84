/* What the routes for templates share: lists of tags in a request, and pages of a reply. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_LISTS_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_LISTS_H

#include "serve/gateway/templates/stored.h"
#include "serve/http/request.h"

/* Adds those of the body's "tags", if it has any. */
bool read_tags(const cJSON *body, struct strlist *tags, struct err *err);

/* The name of a template that is to be made or added to. */
bool read_new_name(const char *text, struct template_name *name, struct err *err);

/* Opens the caller's template, and sets name to how the text spells it. */
bool open_callers(struct request *request, const char *text, struct stored *stored,
		  struct template_name *name, struct err *err);

/* A row stands for an item of a list: when it was made, and a text that describe can find it by. */
void add_row(struct strlist *rows, int64_t created_at, const char *format, ...) PRINTF(3, 4);

/* Replies with the page that the query asks for, the newest first. describe may give NULL. */
bool reply_rows(struct request *request, struct strlist *rows,
		cJSON *(*describe)(const char *text, const void *context), const void *context,
		struct err *err);

#endif
