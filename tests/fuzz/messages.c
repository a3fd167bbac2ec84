/* One JSON text, given to each of the server's message parsers and to the client's. */
#include "tests/fuzz/fuzz.h"

#include "serve/api/exec_request.h"
#include "serve/api/file_methods.h"
#include "serve/api/process_wire.h"
#include "serve/client/path_map.h"
#include "serve/codex/rpc.h"
#include "serve/codex/start.h"
#include "util/text.h"
#include "vm/guest/result.h"

static void try_commands(const cJSON *object)
{
	AUTO(wire_spec_release) struct wire_spec wire = { 0 };
	struct process_result result;
	struct err err;

	for (enum exec_form form = EXEC_BUFFERED; form <= EXEC_STREAMED; form++) {
		AUTO(exec_request_release) struct exec_request exec = { 0 };

		if (exec_request_parse(&exec, object, form, &err))
			assert(exec.command[0] && exec.timeout_ms > 0 && exec.max_output > 0);
	}
	if (wire_spec_parse(&wire, object, &err))
		assert(!wire.spec.job != !wire.spec.argv[0]);
	if (process_result_parse(&result, object))
		assert((result.signal > 0) != (result.exit_code >= 0));
}

static void try_codex(const cJSON *message)
{
	AUTO(codex_start_release) struct codex_start start = { 0 };
	struct rpc_request request;
	struct err err;

	if (!rpc_request_parse(&request, message, &err))
		return;
	if (codex_start_parse(&start, &(struct params){ request.params, &err },
			      &(struct strlist){ 0 }))
		assert(start.spec.argv[0][0] && start.spec.cwd[0] == '/');
	for (enum file_op op = FILE_READ; op <= FILE_WALK; op++) {
		AUTO(file_request_release) struct file_request file = { 0 };

		if (file_request_parse(&file, op, &(struct params){ request.params, &err },
				       request.id ? PATHS_AS_URIS : PATHS_AS_TEXT))
			assert(file.call.path[0] == '/' && !strstr(file.call.path, "/../"));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(cJSON_Delete) cJSON *value = json_parse((const char *)data, size, &(struct err){ 0 });

	if (cJSON_IsObject(value))
		try_commands(value);
	try_codex(value);
	free(guest_path_for(value, "/a/b"));
	return 0;
}
