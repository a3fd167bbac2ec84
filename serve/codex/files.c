#include "serve/codex/files.h"

#include "serve/api/file_methods.h"
#include "util/clock.h"
#include "util/text.h"
#include "vm/guest/files.h"

#define MAX_QUEUED 512
#define MAX_HANDLES 64
#define MAX_HANDLE_NAME 32
#define MAX_HANDLE_BYTES (32 * MIB)

enum step_type {
	STEP_CALL, /* the first two wait for the guest */
	STEP_OPEN,
	STEP_READ_BLOCK,
	STEP_CLOSE,
};

struct step {
	struct step *next;
	enum step_type type;
	cJSON *request_id;
	enum file_op op;
	char *handle;
	size_t offset, len;
};

/* A file as it was when it was opened. */
struct handle {
	char *name; /* NULL for a free one */
	struct buf content;
};

struct codex_files {
	struct websocket *ws;
	struct guest_files *guest;
	struct step *steps, **end;
	size_t step_count;
	struct handle handles[MAX_HANDLES];
	size_t handle_bytes;
	bool held_back; /* the last run stopped for the client's sake, not the guest's */
};

struct codex_files *codex_files_new(struct websocket *ws, struct vm *vm)
{
	struct codex_files *files = xcalloc(1, sizeof(*files));

	files->ws = ws;
	files->guest = guest_files_new(vm);
	files->end = &files->steps;
	return files;
}

static void drop_step(struct codex_files *files)
{
	struct step *step = files->steps;

	files->steps = step->next;
	if (!files->steps)
		files->end = &files->steps;
	files->step_count--;
	cJSON_Delete(step->request_id);
	free(step->handle);
	free(step);
}

static void close_handle(struct codex_files *files, struct handle *handle)
{
	files->handle_bytes -= handle->content.len;
	free(take_ptr(&handle->name));
	buf_release(&handle->content);
}

void codex_files_free(struct codex_files *files)
{
	while (files->steps)
		drop_step(files);
	for (size_t i = 0; i < MAX_HANDLES; i++)
		close_handle(files, &files->handles[i]);
	guest_files_free(files->guest);
	free(files);
}

static bool identify(struct step *step, const char *name)
{
	if (streq(name, "open"))
		*step = (struct step){ .type = STEP_OPEN, .op = FILE_READ };
	else if (streq(name, "readBlock"))
		*step = (struct step){ .type = STEP_READ_BLOCK };
	else if (streq(name, "close"))
		*step = (struct step){ .type = STEP_CLOSE };
	else
		*step = (struct step){ .type = STEP_CALL, .op = file_method_find(name) };
	return step->type != STEP_CALL || step->op;
}

/* Returns the handle's name, if the step has one. */
static const char *read_handle_params(struct step *step, struct params *params)
{
	const cJSON *mode = step->type == STEP_OPEN ? params_get(params, "mode") : NULL;

	if (mode && (!json_string(mode) || !streq(json_string(mode), "read")))
		params_fault(params, "mode", "be \"read\"");
	if (step->type == STEP_READ_BLOCK) {
		step->offset = (size_t)params_int(params, "offset", JSON_MAX_INT, REQUIRED);
		step->len = (size_t)params_int(params, "len", FILE_MAX_BYTES, REQUIRED);
	}
	return step->type == STEP_CALL ? NULL : params_name(params, "handleId", MAX_HANDLE_NAME);
}

static bool queue_step(struct codex_files *files, struct step step, const cJSON *request_id,
		       struct params *params)
{
	AUTO(file_request_release) struct file_request file = { 0 };
	const char *handle = read_handle_params(&step, params);

	if (params->failed) {
		params->err->sys_errno = GUEST_EINVAL;
		return false;
	}
	if (step.op && !file_request_parse(&file, step.op, params, PATHS_AS_URIS))
		return false;
	if (step.op)
		guest_files_send(files->guest, &file.call);
	step.request_id = cJSON_Duplicate(request_id, false);
	step.handle = handle ? xstrdup(handle) : NULL;
	*files->end = memcpy(xmalloc(sizeof(step)), &step, sizeof(step));
	files->end = &(*files->end)->next;
	files->step_count++;
	return true;
}

bool codex_files_call(struct codex_files *files, const char *name,
		      const struct rpc_request *request)
{
	struct err err = { 0 };
	struct params params = { request->params, &err };
	struct step step;

	if (!identify(&step, name))
		return false;
	params_check_sandbox(&params);
	if (params.failed)
		rpc_refuse(files->ws, request->id, RPC_BAD_PARAMS, &err);
	else if (!queue_step(files, step, request->id, &params))
		rpc_fail(files->ws, request->id, &err);
	return true;
}

bool codex_files_full(const struct codex_files *files)
{
	return files->step_count >= MAX_QUEUED || guest_files_full(files->guest);
}

/* A NULL name finds a free one. */
static struct handle *find_handle(struct codex_files *files, const char *name)
{
	for (struct handle *handle = files->handles; handle < files->handles + MAX_HANDLES;
	     handle++)
		if (name ? handle->name && streq(handle->name, name) : !handle->name)
			return handle;
	return NULL;
}

static bool open_handle(struct codex_files *files, const char *name, struct buf *content,
			struct err *err)
{
	struct handle *handle = find_handle(files, NULL);

	if (find_handle(files, name))
		return err_guest(err, GUEST_EEXIST, "that handleId is open already");
	if (!handle)
		return err_guest(err, GUEST_EMFILE, "%d files are open already", MAX_HANDLES);
	if (files->handle_bytes + content->len > MAX_HANDLE_BYTES)
		return err_guest(err, GUEST_ENOMEM, "open files may hold 32 MiB in all");
	files->handle_bytes += content->len;
	*handle = (struct handle){ xstrdup(name), *content };
	*content = (struct buf){ 0 };
	return true;
}

static void add_block(cJSON *result, const struct buf *content, const struct step *step)
{
	size_t start = MIN(step->offset, content->len);

	json_add_base64(result, "chunk", buf_str(content) + start,
			MIN(step->len, content->len - start));
	json_add_bool(result, "eof", step->offset + step->len >= content->len);
}

/* NULL on failure. */
static cJSON *finish_step(struct codex_files *files, const struct step *step,
			  struct file_reply *reply, struct err *err)
{
	if (step->type == STEP_CALL)
		return file_reply_to_json(step->op, reply, PATHS_AS_URIS);

	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();
	struct handle *handle = find_handle(files, step->handle);

	if (step->type == STEP_OPEN) {
		if (!open_handle(files, step->handle, &reply->data, err))
			return NULL;
		json_add_string(result, "handleId", step->handle);
	} else if (handle && step->type == STEP_CLOSE) {
		close_handle(files, handle);
	} else if (handle) {
		add_block(result, &handle->content, step);
	} else if (step->type == STEP_READ_BLOCK) {
		err_guest(err, GUEST_EBADF, "no file is open with that handleId");
		return NULL;
	}
	return take_ptr(&result);
}

/* False if the oldest step has to wait, or there is none. */
static bool run_step(struct codex_files *files)
{
	AUTO(file_reply_release) struct file_reply reply = { 0 };
	const struct step *step = files->steps;
	struct err err;
	enum file_outcome outcome =
		step && !step->op ? FILE_DONE : guest_files_next(files->guest, &reply, &err);

	if (!step || outcome == FILE_WAITING)
		return false;

	cJSON *result = outcome == FILE_DONE ? finish_step(files, step, &reply, &err) : NULL;

	if (result)
		rpc_reply(files->ws, step->request_id, result);
	else
		rpc_fail(files->ws, step->request_id, &err);
	drop_step(files);
	return true;
}

void codex_files_run(struct codex_files *files)
{
	while (!(files->held_back = websocket_congested(files->ws)) && run_step(files))
		;
}

int64_t codex_files_poll_setup(struct codex_files *files, struct pollfd *fds, size_t *count)
{
	if (files->held_back)
		return websocket_congested(files->ws) ? NO_DEADLINE : 0;
	*count += PROCESS_POLL_FDS;
	return guest_files_poll_setup(files->guest, fds + *count - PROCESS_POLL_FDS);
}
