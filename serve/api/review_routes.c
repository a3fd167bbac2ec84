/* Routes for the changes in copy-on-write mounts. Only the diff is open to a page. */
#include <fcntl.h>

#include "sandbox/named.h"
#include "serve/api/routes.h"
#include "vm/review/review.h"

#define PATCH_BYTES_DEFAULT (2 * MIB)
#define PATCH_BYTES_MAX (8 * MIB)

struct call {
	cJSON *body;
	struct strlist paths;
	struct review_scope scope;
};

static void auto_call_release(struct call *call)
{
	cJSON_Delete(call->body);
	strlist_release(&call->paths);
}

static bool read_text(const cJSON *body, const char *key, const char **text, struct err *err)
{
	*text = json_string(json_get(body, key));
	return *text || !json_get(body, key) ||
	       err_set(err, ERR_INVALID, "'%s' must be a string", key);
}

static bool read_switch(const cJSON *body, const char *key, bool *on, struct err *err)
{
	*on = cJSON_IsTrue(json_get(body, key));
	return !json_get(body, key) || cJSON_IsBool(json_get(body, key)) ||
	       err_set(err, ERR_INVALID, "'%s' must be true or false", key);
}

static bool read_call(struct call *call, struct request *request, const char *const *keys,
		      struct err *err)
{
	if (!(call->body = request_fields(request, keys, err)))
		return false;

	const cJSON *paths = json_get(call->body, "paths");

	if (paths && !json_strings(paths, &call->paths))
		return err_set(err, ERR_INVALID, "'paths' must be an array of strings");
	call->scope.paths = strlist_vector(&call->paths);
	return read_text(call->body, "mount", &call->scope.mount, err) &&
	       read_text(call->body, "cwd", &call->scope.cwd, err) &&
	       read_switch(call->body, "foldIgnored", &call->scope.folds_ignored, err);
}

static bool read_remote(const cJSON *body, const char **remote, struct err *err)
{
	if (!read_text(body, "remote", remote, err))
		return false;
	if (!*remote)
		*remote = "guest";
	return named_check_name(*remote, err);
}

static bool reply_if(struct request *request, cJSON *result)
{
	return result && reply_json(request, result);
}

bool route_page_diff(struct request *request, struct err *err)
{
	AUTO(call_release) struct call call = { 0 };
	const struct patch_output output = { PATCH_READABLE, -1, PATCH_BYTES_DEFAULT };

	return read_call(&call, request, STRINGS("mount", "foldIgnored"), err) &&
	       reply_if(request, review_diff(request->lease.vm, &call.scope, &output, err));
}

bool route_diff(struct request *request, struct err *err)
{
	AUTO(call_release) struct call call = { 0 };
	int64_t max_bytes = PATCH_BYTES_DEFAULT;
	const char *file;
	bool exact;

	if (!read_call(&call, request,
		       STRINGS("mount", "cwd", "paths", "exact", "patchFile", "maxPatchBytes",
			       "foldIgnored"),
		       err) ||
	    !read_switch(call.body, "exact", &exact, err) ||
	    !read_text(call.body, "patchFile", &file, err))
		return false;
	if (json_get(call.body, "maxPatchBytes") &&
	    !json_int(json_get(call.body, "maxPatchBytes"), 0, PATCH_BYTES_MAX, &max_bytes))
		return err_set(err, ERR_INVALID, "'maxPatchBytes' must be from 0 to %zu",
			       PATCH_BYTES_MAX);
	if (file && json_get(call.body, "maxPatchBytes"))
		return err_set(err, ERR_INVALID,
			       "give only one of 'patchFile' and 'maxPatchBytes'");
	if (file && *file != '/')
		return err_set(err, ERR_INVALID, "'patchFile' must be an absolute path");

	AUTO(close) int fd = file ? open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
	const struct patch_output output = { exact ? PATCH_EXACT : PATCH_READABLE, fd,
					     (size_t)max_bytes };

	if (file && fd < 0)
		return err_sys(err, errno, "cannot write %s", file);
	return reply_if(request, review_diff(request->lease.vm, &call.scope, &output, err));
}

bool route_apply(struct request *request, struct err *err)
{
	AUTO(call_release) struct call call = { 0 };
	struct vm *vm = request->lease.vm;
	struct apply_options options = { 0 };
	bool undo, redo, with_commits;
	const char *remote;

	if (!read_call(&call, request,
		       STRINGS("mount", "cwd", "paths", "force", "held", "incomplete", "undo",
			       "redo", "dryRun", "noMerge", "foldIgnored", "withCommits", "remote"),
		       err) ||
	    !read_switch(call.body, "force", &options.force, err) ||
	    !read_switch(call.body, "held", &options.held, err) ||
	    !read_switch(call.body, "incomplete", &options.incomplete, err) ||
	    !read_switch(call.body, "dryRun", &options.dry_run, err) ||
	    !read_switch(call.body, "noMerge", &options.no_merge, err) ||
	    !read_switch(call.body, "withCommits", &with_commits, err) ||
	    !read_remote(call.body, &remote, err) || !read_switch(call.body, "undo", &undo, err) ||
	    !read_switch(call.body, "redo", &redo, err))
		return false;
	if (with_commits && (undo || redo || options.dry_run || call.paths.count))
		return err_set(err, ERR_INVALID,
			       "'withCommits' takes no 'paths', 'dryRun', 'undo' or 'redo'");
	if (with_commits)
		return reply_if(request,
				review_apply_with_commits(vm, &call.scope, remote, &options, err));
	if (json_get(call.body, "remote"))
		return err_set(err, ERR_INVALID, "'remote' needs 'withCommits'");
	if (!undo && !redo)
		return reply_if(request, review_apply(vm, &call.scope, &options, err));
	if ((undo && redo) || options.held || options.incomplete || options.dry_run ||
	    options.no_merge || call.scope.folds_ignored || call.paths.count)
		return err_set(err, ERR_INVALID,
			       "'undo' and 'redo' take only 'mount', 'cwd' and 'force', and not "
			       "each other");
	return reply_if(request, review_undo_in(vm, &call.scope, redo, options.force, err));
}

bool route_discard(struct request *request, struct err *err)
{
	AUTO(call_release) struct call call = { 0 };
	bool no_keep;

	return read_call(&call, request, STRINGS("mount", "cwd", "paths", "noKeep"), err) &&
	       read_switch(call.body, "noKeep", &no_keep, err) &&
	       reply_if(request, review_discard(request->lease.vm, &call.scope, !no_keep, err));
}

bool route_commits(struct request *request, struct err *err)
{
	AUTO(call_release) struct call call = { 0 };
	const char *remote;

	return read_call(&call, request, STRINGS("mount", "cwd", "remote"), err) &&
	       read_remote(call.body, &remote, err) &&
	       reply_if(request, review_fetch_commits(request->lease.vm, &call.scope, remote, err));
}

bool route_keep(struct request *request, struct err *err)
{
	return reply_if(request, review_keep(request->lease.vm, err));
}
