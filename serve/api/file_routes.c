/* POST /esq/v1/fs/METHOD: one of Codex's file calls, with plain paths. */
#include "serve/api/file_methods.h"
#include "serve/api/routes.h"
#include "vm/guest/files.h"

bool route_files(struct request *request, struct err *err)
{
	enum file_op op = file_method_find(request->tail);

	if (!op)
		return err_set(err, ERR_NOT_FOUND, "there is no such file call");

	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	AUTO(file_request_release) struct file_request file = { 0 };
	AUTO(file_reply_release) struct file_reply reply = { 0 };
	AUTO(strlist_release) struct strlist asked = { 0 };
	struct params params = { body, err, .asked = &asked };

	params_check_sandbox(&params);
	return body && file_request_parse(&file, op, &params, PATHS_AS_TEXT) &&
	       sandbox_file_call(request->lease.vm, &file.call, &reply, err) &&
	       reply_json(request, file_reply_to_json(op, &reply, PATHS_AS_TEXT));
}
