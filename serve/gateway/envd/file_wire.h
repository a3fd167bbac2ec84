/* A file call as it crosses to the guest, and the guest's answers in E2B's JSON. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_ENVD_FILE_WIRE_H
#define ESQ_SERVE_GATEWAY_ENVD_FILE_WIRE_H

#include "mux/envd_files.h"
#include "mux/frame.h"
#include "util/json.h"

/* Any record for the guest. mux/envd_files.h says which fields each type has. */
struct file_order {
	enum envd_record type;
	const char *user, *workdir, *path, *destination, *watcher;
	uint64_t depth, flags;
	const char *const *metadata; /* KEY=VALUE */
	const char *data;
	size_t len;
};

void file_order_encode(struct buf *out, const struct file_order *order);

/* Zero is an empty one. */
struct file_answer {
	enum envd_record type;
	size_t size; /* of the record */
	cJSON *value; /* for ENVD_ENTRY, ENVD_WRITTEN, ENVD_EVENT and ENVD_WATCHER */
	const char *data; /* for ENVD_DATA; it points into the input */
	size_t len;
	int64_t file_size; /* for ENVD_STARTED; -1 if unknown */
};

/* Replaces the answer by the first in the input. ENVD_FAILED is PARSE_BAD, with its error. */
enum parse file_answer_decode(struct file_answer *answer, const char *input, size_t len,
			      struct err *err);
void file_answer_release(struct file_answer *answer);
#define auto_file_answer_release file_answer_release

/* For an answer that is out of place. Returns false. */
bool file_answer_refuse(struct err *err);

#endif
