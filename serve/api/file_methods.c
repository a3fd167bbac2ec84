#include "serve/api/file_methods.h"

#include "serve/api/file_uri.h"
#include "util/files.h"
#include "util/text.h"

enum file_op file_method_find(const char *name)
{
	static const char *const names[] = {
		[FILE_READ] = "readFile",      [FILE_WRITE] = "writeFile",
		[FILE_STAT] = "getMetadata",   [FILE_RESOLVE] = "canonicalize",
		[FILE_LIST] = "readDirectory", [FILE_MAKE_DIRECTORY] = "createDirectory",
		[FILE_REMOVE] = "remove",      [FILE_COPY] = "copy",
		[FILE_WALK] = "walk",
	};

	for (enum file_op op = FILE_READ; op < ARRAY_SIZE(names); op++)
		if (streq(names[op], name))
			return op;
	return 0;
}

static char *read_path(struct params *params, const char *key, enum path_style style)
{
	const char *text = json_string(params_get(params, key));

	if (style == PATHS_AS_URIS)
		return params_uri(params, key);
	if (text && text[0] == '/' && strlen(text) <= FILE_MAX_PATH)
		return path_collapse(text);
	params_fault(params, key, "be an absolute path of at most %zu bytes", FILE_MAX_PATH);
	return NULL;
}

static unsigned read_flag(struct params *params, const char *key, int fallback, enum file_flag flag)
{
	return params_bool(params, key, fallback) ? flag : 0;
}

static void read_walk_options(struct file_call *call, struct params *params)
{
	struct params options = *params;

	options.object = params_get(params, "options");
	call->max_depth = (uint64_t)params_int(&options, "maxDepth", JSON_MAX_INT, REQUIRED);
	call->max_directories =
		(uint64_t)params_int(&options, "maxDirectories", JSON_MAX_INT, REQUIRED);
	call->max_entries = (uint64_t)params_int(&options, "maxEntries", JSON_MAX_INT, REQUIRED);
	call->flags |= read_flag(&options, "followDirectorySymlinks", false, FILE_ENTER_SYMLINKS);
	call->flags |= read_flag(&options, "pruneHiddenDirectories", false, FILE_PRUNE_HIDDEN);
	params_check_rest(&options);
	params->failed = options.failed;
}

static bool takes_follow_symlinks(enum file_op op)
{
	return op != FILE_RESOLVE && op != FILE_LIST && op != FILE_COPY && op != FILE_WALK;
}

bool file_request_parse(struct file_request *request, enum file_op op, struct params *params,
			enum path_style style)
{
	struct file_call *call = &request->call;

	call->op = op;
	call->path = request->path =
		read_path(params, op == FILE_COPY ? "sourcePath" : "path", style);
	if (!params_bool(params, "followSymlinks", true))
		call->flags |= FILE_NO_SYMLINKS;
	if ((call->flags & FILE_NO_SYMLINKS) && !takes_follow_symlinks(op))
		params_fault(params, "followSymlinks", "be true for this call");
	if (op == FILE_MAKE_DIRECTORY || op == FILE_REMOVE || op == FILE_COPY)
		call->flags |= read_flag(params, "recursive", op == FILE_COPY ? REQUIRED : true,
					 FILE_RECURSIVE);
	if (op == FILE_REMOVE)
		call->flags |= read_flag(params, "force", true, FILE_FORCE);
	if (op == FILE_COPY)
		call->destination = request->destination =
			read_path(params, "destinationPath", style);
	if (op == FILE_WALK)
		read_walk_options(call, params);
	if (op == FILE_WRITE)
		params_base64(params, "dataBase64", &request->data);
	params_check_rest(params);
	call->data = request->data.data;
	call->len = request->data.len;
	if (params->failed) {
		params->err->sys_errno = GUEST_EINVAL;
		return false;
	}
	return call->len <= FILE_MAX_BYTES ||
	       err_guest(params->err, GUEST_EFBIG, "cannot write more than 8 MiB in one call");
}

void file_request_release(struct file_request *request)
{
	free(request->path);
	free(request->destination);
	buf_release(&request->data);
}

static void add_path(cJSON *object, const char *path, enum path_style style)
{
	AUTO(free) char *uri = style == PATHS_AS_URIS ? file_uri_encode(path) : NULL;

	json_add_string(object, "path", uri ? uri : path);
}

static void add_kind(cJSON *object, int kind)
{
	json_add_bool(object, "isDirectory", kind == FILE_KIND_DIRECTORY);
	json_add_bool(object, "isFile", kind == FILE_KIND_REGULAR);
	json_add_bool(object, "isSymlink", kind == FILE_KIND_SYMLINK);
}

static void add_listing(cJSON *result, const struct file_reply *reply)
{
	cJSON *entries = json_add_array(result, "entries");

	for (size_t i = 0; i < reply->entries.count; i++) {
		cJSON *entry = json_add_object(entries, NULL);

		json_add_string(entry, "fileName", reply->entries.items[i]);
		add_kind(entry, reply->kinds.data[i]);
	}
}

static void add_walk(cJSON *result, const struct file_reply *reply, enum path_style style)
{
	cJSON *entries = json_add_array(result, "entries");
	cJSON *errors = json_add_array(result, "errors");

	for (size_t i = 0; i < reply->entries.count; i++) {
		cJSON *entry = json_add_object(entries, NULL);

		add_path(entry, reply->entries.items[i], style);
		json_add_string(entry, "kind",
				reply->kinds.data[i] == FILE_KIND_DIRECTORY ? "directory" : "file");
	}
	for (size_t i = 0; i < reply->problems.count; i += 2) {
		cJSON *error = json_add_object(errors, NULL);

		add_path(error, reply->problems.items[i], style);
		json_add_string(error, "message", reply->problems.items[i + 1]);
	}
	json_add_bool(result, "truncated", reply->truncated);
}

cJSON *file_reply_to_json(enum file_op op, const struct file_reply *reply, enum path_style style)
{
	cJSON *result = cJSON_CreateObject();

	if (op == FILE_READ)
		json_add_base64(result, "dataBase64", buf_str(&reply->data), reply->data.len);
	if (op == FILE_RESOLVE)
		add_path(result, buf_str(&reply->data), style);
	if (op == FILE_LIST)
		add_listing(result, reply);
	if (op == FILE_WALK)
		add_walk(result, reply, style);
	if (op == FILE_STAT) {
		add_kind(result, reply->kind);
		json_add_int(result, "size", reply->size);
		json_add_int(result, "createdAtMs", 0);
		json_add_int(result, "modifiedAtMs", reply->modified_ms);
	}
	return result;
}
