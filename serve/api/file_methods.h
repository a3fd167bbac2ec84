/* The fs/ methods that are file calls, from JSON parameters and to a JSON result. No I/O. */
#ifndef ESQ_SERVE_API_FILE_METHODS_H
#define ESQ_SERVE_API_FILE_METHODS_H

#include "serve/api/params.h"
#include "vm/guest/file_call.h"

enum path_style {
	PATHS_AS_URIS,
	PATHS_AS_TEXT,
};

/* A call, and what it points to. */
struct file_request {
	struct file_call call;
	char *path, *destination;
	struct buf data;
};

/* The call behind a name such as "readFile", or 0. */
enum file_op file_method_find(const char *name);

/* Fills a zeroed request, which must be released even after a failure. */
bool file_request_parse(struct file_request *request, enum file_op op, struct params *params,
			enum path_style style);
void file_request_release(struct file_request *request);
#define auto_file_request_release file_request_release

cJSON *file_reply_to_json(enum file_op op, const struct file_reply *reply, enum path_style style);

#endif
