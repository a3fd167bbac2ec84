#include "serve/api/exec_request.h"

#include "util/text.h"

#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_MAX_OUTPUT (4 * MIB)

bool exec_env_parse(struct strlist *env, const cJSON *object, const char *field, struct err *err)
{
	const cJSON *member;
	size_t count = 0, bytes = 0;

	if (!cJSON_IsObject(object))
		return err_set(err, ERR_INVALID, "%s must be an object of strings", field);
	cJSON_ArrayForEach(member, object) {
		const char *value = json_string(member);

		if (!is_variable_name(member->string, strlen(member->string)))
			return err_set(err, ERR_INVALID,
				       "names in %s must match [A-Za-z_][A-Za-z0-9_]*", field);
		if (!value)
			return err_set(err, ERR_INVALID, "%s.%.64s must be a string with no NUL",
				       field, member->string);
		bytes += strlen(member->string) + strlen(value) + 2;
		if (++count > EXEC_MAX_VARIABLES || bytes > EXEC_MAX_ENV_BYTES)
			return err_set(err, ERR_INVALID,
				       "%s is limited to %d variables and %zu bytes", field,
				       EXEC_MAX_VARIABLES, EXEC_MAX_ENV_BYTES);
		strlist_printf(env, "%s=%s", member->string, value);
	}
	return true;
}

static bool parse_limit(const cJSON *object, const char *key, int64_t max, int64_t *limit,
			struct err *err)
{
	const cJSON *value = json_get(object, key);

	if (value && !json_int(value, 1, max, limit))
		return err_set(err, ERR_INVALID, "%s must be an integer from 1 to %lld", key,
			       (long long)max);
	return true;
}

static bool parse_stdin(struct exec_request *exec, const cJSON *value, enum exec_form form,
			struct err *err)
{
	if (form == EXEC_STREAMED) {
		exec->pipe_stdin = !cJSON_IsFalse(value);
		if (value && !cJSON_IsBool(value))
			return err_set(err, ERR_INVALID, "stdin must be true or false");
		return true;
	}
	if (value && (!json_bytes(value, &exec->input) || exec->input.len > EXEC_MAX_STDIN))
		return err_set(err, ERR_INVALID, "stdin must be a string of at most %zu bytes",
			       EXEC_MAX_STDIN);
	exec->pipe_stdin = exec->input.len > 0;
	return true;
}

static bool parse_command(struct exec_request *exec, const cJSON *object, struct err *err)
{
	const cJSON *cwd = json_get(object, "cwd");

	exec->command = json_string(json_get(object, "command"));
	exec->cwd = json_string(cwd);
	if (!exec->command || !exec->command[strspn(exec->command, " \t\n\v\f\r")])
		return err_set(err, ERR_INVALID,
			       "command must be a string, not blank, with no NUL");
	if (strlen(exec->command) > EXEC_MAX_COMMAND)
		return err_set(err, ERR_INVALID, "command is over %zu bytes", EXEC_MAX_COMMAND);
	if (cwd && (!exec->cwd || exec->cwd[0] != '/' || strlen(exec->cwd) > EXEC_MAX_CWD))
		return err_set(err, ERR_INVALID,
			       "cwd must be an absolute path of at most %zu bytes", EXEC_MAX_CWD);
	return true;
}

bool exec_request_parse(struct exec_request *exec, const cJSON *object, enum exec_form form,
			struct err *err)
{
	static const char *const keys[] = {
		"type", "command", "cwd", "env", "stdin", "timeoutMs", "maxOutputBytes", NULL,
	};
	const char *unknown = json_unknown_key(object, form == EXEC_STREAMED ? keys : keys + 1);
	const cJSON *env = json_get(object, "env");

	if (unknown)
		return err_set(err, ERR_INVALID, "unknown field '%.64s'", unknown);
	exec->refuse_if_busy = form == EXEC_BUFFERED;
	exec->timeout_ms = DEFAULT_TIMEOUT_MS;
	exec->max_output = DEFAULT_MAX_OUTPUT;
	return parse_command(exec, object, err) &&
	       (!env || exec_env_parse(&exec->env, env, "env", err)) &&
	       parse_stdin(exec, json_get(object, "stdin"), form, err) &&
	       parse_limit(object, "timeoutMs", EXEC_MAX_TIMEOUT_MS, &exec->timeout_ms, err) &&
	       parse_limit(object, "maxOutputBytes", EXEC_MAX_OUTPUT, &exec->max_output, err);
}

void exec_request_release(struct exec_request *exec)
{
	strlist_release(&exec->env);
	buf_release(&exec->input);
}

struct process *exec_request_spawn(const struct exec_request *exec, struct vm *vm, struct err *err)
{
	struct process_spec spec = {
		.argv = STRINGS(vm_info(vm)->shell, "-c", exec->command),
		.env = strlist_vector(&exec->env),
		.cwd = exec->cwd,
		.pipe_stdin = exec->pipe_stdin,
		.timeout_ms = exec->timeout_ms,
		.max_output = (uint64_t)exec->max_output,
		.refuse_if_busy = exec->refuse_if_busy,
	};

	return vm_spawn(vm, &spec, err);
}
