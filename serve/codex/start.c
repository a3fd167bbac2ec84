#include "serve/codex/start.h"

#include <fnmatch.h>

#include "serve/api/exec_request.h"
#include "serve/codex/rpc.h"
#include "util/text.h"

#define MAX_ARGUMENTS 1024
#define MAX_PATTERNS 128

/* The protocol has no way to give a terminal's size. This is the one that Codex assumes. */
#define TERMINAL_ROWS 24
#define TERMINAL_COLUMNS 80

static void read_argv(struct strlist *argv, struct params *params)
{
	const cJSON *words = params_get(params, "argv"), *word;
	bool valid = cJSON_IsArray(words);
	size_t bytes = 0;

	cJSON_ArrayForEach(word, words) {
		const char *text = json_string(word);

		valid = valid && text && argv->count < MAX_ARGUMENTS &&
			(bytes += strlen(text) + 1) <= EXEC_MAX_COMMAND;
		if (valid)
			strlist_add(argv, text);
	}
	if (!valid || !argv->count || !argv->items[0][0])
		params_fault(params, "argv",
			     "be 1 to %d strings of at most %zu bytes in all, the first not empty",
			     MAX_ARGUMENTS, EXEC_MAX_COMMAND);
}

/* Only * and ? are special in Codex's patterns, so the rest are escaped for fnmatch. */
static char *as_glob(const char *pattern)
{
	struct buf glob = { 0 };

	for (; *pattern; pattern++) {
		if (*pattern == '[' || *pattern == '\\')
			buf_add_byte(&glob, '\\');
		buf_add_byte(&glob, (unsigned char)*pattern);
	}
	return buf_detach(&glob);
}

static void read_patterns(struct strlist *globs, struct params *policy, const char *key)
{
	const cJSON *patterns = params_get(policy, key), *pattern;
	bool valid = cJSON_IsArray(patterns);

	cJSON_ArrayForEach(pattern, patterns) {
		const char *text = json_string(pattern);

		valid = valid && text && globs->count < MAX_PATTERNS &&
			character_count(text) <= CODEX_MAX_NAME;
		if (valid)
			strlist_add_owned(globs, as_glob(text));
	}
	if (!valid)
		params_fault(policy, key, "be at most %d patterns of at most %d characters",
			     MAX_PATTERNS, CODEX_MAX_NAME);
}

enum filter {
	DROP_MATCHES,
	KEEP_MATCHES,
};

static void filter_env(struct strlist *env, enum filter filter, const char *const *globs)
{
	for (size_t i = env->count; i-- > 0;) {
		AUTO(free) char *name = xstrndup(env->items[i], strcspn(env->items[i], "="));
		bool matches = false;

		for (const char *const *glob = globs; *glob && !matches; glob++)
			matches = fnmatch(*glob, name, FNM_CASEFOLD) == 0;
		if (matches == (filter == DROP_MATCHES))
			strlist_remove(env, i);
	}
}

static void lay_over(struct strlist *env, struct params *params, const char *key)
{
	AUTO(strlist_release) struct strlist added = { 0 };

	if (!params->failed)
		params->failed = !exec_env_parse(&added, params_get(params, key), key, params->err);
	for (size_t i = 0; i < added.count; i++)
		strlist_put_env(env, added.items[i]);
}

static void inherit(struct strlist *env, struct params *policy, const struct strlist *guest_env)
{
	const char *how = params_name(policy, "inherit", CODEX_MAX_NAME);

	if (streq(how, "all") || streq(how, "core"))
		strlist_add_all(env, strlist_vector(guest_env));
	else if (!streq(how, "none"))
		params_fault(policy, "inherit", "be all, core or none");
	if (streq(how, "core"))
		filter_env(env, KEEP_MATCHES,
			   STRINGS("PATH", "SHELL", "TMPDIR", "TEMP", "TMP", "HOME", "LANG",
				   "LC_ALL", "LC_CTYPE", "LOGNAME", "USER"));
}

static void apply_policy(struct strlist *env, struct params *policy,
			 const struct strlist *guest_env)
{
	AUTO(strlist_release) struct strlist excluded = { 0 };
	AUTO(strlist_release) struct strlist included = { 0 };

	inherit(env, policy, guest_env);
	read_patterns(&excluded, policy, "exclude");
	read_patterns(&included, policy, "includeOnly");
	if (!params_bool(policy, "ignoreDefaultExcludes", false))
		filter_env(env, DROP_MATCHES, STRINGS("*key*", "*secret*", "*token*"));
	filter_env(env, DROP_MATCHES, strlist_vector(&excluded));
	if (params_get(policy, "set"))
		lay_over(env, policy, "set");
	if (included.count)
		filter_env(env, KEEP_MATCHES, strlist_vector(&included));
}

static void read_env(struct strlist *env, struct params *params, const struct strlist *guest_env)
{
	struct params policy = { params_get(params, "envPolicy"), params->err, params->failed };

	if (policy.object)
		apply_policy(env, &policy, guest_env);
	params->failed = policy.failed;
	lay_over(env, params, "env");
	filter_env(env, DROP_MATCHES,
		   STRINGS("CODEX_EXEC_SERVER_NOISE_AUTH_TOKEN", "NODE_REPL_AUTH_TOKEN",
			   "OPENAI_FEDERATION_RULE_ID", "OPENAI_IDENTITY_TOKEN_FILE",
			   "OPENAI_WORKLOAD_IDENTITY_CONTEXT"));
}

static void refuse_unsupported(struct params *params)
{
	params_check_sandbox(params);
	for (const char *const *key = STRINGS("shellSnapshot", "managedNetwork", "networkProxy");
	     *key; key++)
		if (params_get(params, *key))
			params_fault(params, *key, "be null, since esq does not support it");
	if (params_bool(params, "enforceManagedNetwork", false))
		params_fault(params, "enforceManagedNetwork", "be false");
}

bool codex_start_parse(struct codex_start *start, struct params *params,
		       const struct strlist *guest_env)
{
	struct process_spec *spec = &start->spec;

	start->process_id = params_name(params, "processId", CODEX_MAX_NAME);
	read_argv(&start->argv, params);
	spec->argv = strlist_vector(&start->argv);
	spec->cwd = start->cwd = params_uri(params, "cwd");
	read_env(&start->env, params, guest_env);
	spec->env = strlist_vector(&start->env);
	spec->env_is_whole = true;
	spec->tty = params_bool(params, "tty", REQUIRED);
	spec->rows = TERMINAL_ROWS;
	spec->columns = TERMINAL_COLUMNS;
	spec->pipe_stdin = params_bool(params, "pipeStdin", false);
	spec->arg0 = json_string(params_get(params, "arg0"));
	if (params_get(params, "arg0") && (!spec->arg0 || strlen(spec->arg0) > EXEC_MAX_COMMAND))
		params_fault(params, "arg0", "be a string of at most %zu bytes", EXEC_MAX_COMMAND);
	refuse_unsupported(params);
	return !params->failed;
}

void codex_start_release(struct codex_start *start)
{
	strlist_release(&start->argv);
	strlist_release(&start->env);
	free(start->cwd);
}
