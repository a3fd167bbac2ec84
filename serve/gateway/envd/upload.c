/* POST /files: one file or a form of many, passed on to the guest as the body comes. */
#define ZLIB_CONST
#include <ctype.h>
#include <strings.h>
#include <zlib.h>

#include "serve/gateway/call.h"
#include "serve/gateway/envd/file_task.h"
#include "serve/gateway/envd/files.h"
#include "serve/gateway/envd/multipart.h"
#include "util/lazy.h"
#include "util/text.h"

#define MAX_FILES 50000
#define METADATA_HEADER "X-Metadata-"
#define MAX_ATTRIBUTE_NAME 255
#define MAX_METADATA 4096
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct upload {
	struct file_task *task;
	const char *path; /* the query's, or NULL */
	struct multipart form; /* with no context if the body is one file */
	size_t files;
	struct buf piece; /* a body comes in smaller ones than is quick for the guest */
	z_stream gzip;
	bool is_gzipped, gzip_ended;
	struct err failure;
};

static void free_upload(void *state)
{
	struct upload *upload = state;

	file_task_free(upload->task);
	multipart_release(&upload->form);
	buf_release(&upload->piece);
	if (upload->is_gzipped)
		inflateEnd(&upload->gzip);
	free(upload);
}

static bool send_piece(struct upload *upload, struct err *err)
{
	const struct file_order order = { ENVD_DATA, .data = upload->piece.data,
					  .len = upload->piece.len };
	bool sent = !order.len || file_task_send(upload->task, &order, err);

	buf_truncate(&upload->piece, 0);
	return sent;
}

static bool add_content(void *context, const char *data, size_t len, struct err *err)
{
	struct upload *upload = context;

	for (size_t step; len; data += step, len -= step) {
		step = MIN(len, ENVD_DATA_SIZE - upload->piece.len);
		buf_add(&upload->piece, data, step);
		if (upload->piece.len == ENVD_DATA_SIZE && !send_piece(upload, err))
			return false;
	}
	return true;
}

static bool begin_file(void *context, const char *field, const char *filename, struct err *err)
{
	struct upload *upload = context;
	const struct file_order order = { ENVD_FILE,
					  .path = upload->path ? upload->path : filename };

	if (!streq(field, "file"))
		return err_set(err, ERR_INVALID, "the form's parts must be named file, not '%.64s'",
			       field);
	if (!order.path || !*order.path)
		return err_set(err, ERR_INVALID,
			       "name the file with ?path=, or in a form with its filename");
	if (++upload->files > MAX_FILES)
		return err_set(err, ERR_INVALID, "one upload may have %d files at most", MAX_FILES);
	return send_piece(upload, err) && file_task_send(upload->task, &order, err);
}

static bool take_plain(struct upload *upload, const char *data, size_t len, struct err *err)
{
	return upload->form.context ? multipart_feed(&upload->form, data, len, err)
				    : add_content(upload, data, len, err);
}

/* A gzip file may be several, one after the other. */
static bool take_gzipped(struct upload *upload, const char *data, size_t len, struct err *err)
{
	z_stream *gzip = &upload->gzip;
	char plain[16 * KIB];

	gzip->next_in = (const Bytef *)data;
	gzip->avail_in = (uInt)len;
	do {
		if (upload->gzip_ended)
			inflateReset(gzip);
		gzip->next_out = (Bytef *)plain;
		gzip->avail_out = sizeof(plain);

		int status = inflate(gzip, Z_NO_FLUSH);

		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
			return err_set(err, ERR_INVALID, "the body is not valid gzip");
		upload->gzip_ended = status == Z_STREAM_END;
		if (!take_plain(upload, plain, sizeof(plain) - gzip->avail_out, err))
			return false;
	} while (gzip->avail_in || (!gzip->avail_out && !upload->gzip_ended));
	return true;
}

static bool finish(struct request *request, struct upload *upload, struct err *err)
{
	if (upload->failure.kind) {
		*err = upload->failure;
		return false;
	}
	if (upload->is_gzipped && !upload->gzip_ended)
		return err_set(err, ERR_INVALID, "the body's gzip stream is cut short");
	return (!upload->form.context || multipart_finish(&upload->form, err)) &&
	       send_piece(upload, err) &&
	       file_task_send(upload->task, &(struct file_order){ ENVD_DONE }, err) &&
	       file_task_reply(upload->task, request, ENVD_WRITTEN, "[", "]", err);
}

/* A client reads no reply while it sends, so a failure waits for the end, however far that is. */
static bool take_body(struct request *request, const char *data, size_t len, struct err *err)
{
	struct upload *upload = call_of(request)->state;

	if (!len)
		return finish(request, upload, err);
	if (upload->task &&
	    !(upload->is_gzipped ? take_gzipped : take_plain)(upload, data, len, &upload->failure))
		file_task_free(take_ptr(&upload->task));
	return true;
}

static bool is_printable(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

/* The limits are those of an extended attribute on ext4. */
static bool read_metadata(const struct headers *headers, struct strlist *pairs, struct err *err)
{
	const size_t prefix_len = strlen(ENVD_METADATA_PREFIX);
	size_t total = 0;

	for (const struct header *header = headers->items; header < headers->items + headers->count;
	     header++) {
		if (strncasecmp(header->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;

		AUTO(free) char *key = xstrdup(header->name + strlen(METADATA_HEADER));

		for (char *at = key; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if (!*key || prefix_len + strlen(key) > MAX_ATTRIBUTE_NAME || strchr(key, '=') ||
		    !is_printable(key) || strlist_get_env(pairs, key))
			return err_set(
				err, ERR_INVALID,
				"a metadata key must have 1 to %zu characters, and come once",
				MAX_ATTRIBUTE_NAME - prefix_len);
		if (!is_printable(header->value))
			return err_set(err, ERR_INVALID,
				       "the metadata '%s' must be printable ASCII", key);
		if ((total += prefix_len + strlen(key) + strlen(header->value)) > MAX_METADATA)
			return err_set(err, ERR_INVALID,
				       "a file's metadata may take %d bytes at most", MAX_METADATA);
		strlist_printf(pairs, "%s=%s", key, header->value);
	}
	return true;
}

static bool begin_decoding(struct upload *upload, const struct headers *headers, struct err *err)
{
	const char *coding = headers_get(headers, "Content-Encoding");

	if (!headers_count(headers, "Content-Encoding") || header_value_is(coding, "identity"))
		return true;
	if (!header_value_is(coding, "gzip"))
		return err_set(err, ERR_INVALID, "the only Content-Encoding of an upload is gzip");
	if (!lazy_load(LAZY_Z, err))
		return false;
	upload->is_gzipped = inflateInit2(&upload->gzip, GZIP_WINDOW_BITS) == Z_OK;
	return upload->is_gzipped || err_set(err, ERR_FAILED, "cannot start zlib");
}

static bool begin(struct request *request, struct upload *upload, struct err *err)
{
	const char *type = headers_get(&request->headers, "Content-Type");
	bool is_form = header_value_is(type, "multipart/form-data");
	AUTO(strlist_release) struct strlist metadata = { 0 };
	struct file_order order = { ENVD_WRITE,
				    .user = strlist_get_env(&request->query, "username") };

	if (!is_form && !header_value_is(type, "application/octet-stream"))
		return err_set(
			err, ERR_INVALID,
			"send Content-Type: application/octet-stream or multipart/form-data");
	if (!read_metadata(&request->headers, &metadata, err) ||
	    !begin_decoding(upload, &request->headers, err))
		return false;
	order.metadata = strlist_vector(&metadata);
	upload->task = file_task_start(request, order, err);
	if (!upload->task || !is_form)
		return upload->task && begin_file(upload, "file", NULL, err);
	upload->form = (struct multipart){ begin_file, add_content, upload };
	return multipart_begin(&upload->form, type, err);
}

bool route_upload(struct request *request, struct err *err)
{
	struct upload *upload = xcalloc(1, sizeof(*upload));
	const char *path = strlist_get_env(&request->query, "path");

	(void)err;
	call_of(request)->state = upload;
	call_of(request)->free_state = free_upload;
	upload->path = path && *path ? path : NULL;
	if (!begin(request, upload, &upload->failure))
		file_task_free(take_ptr(&upload->task));
	request->take_body = take_body;
	return true;
}
