#include "serve/gateway/envd/process_messages.h"

#include <inttypes.h>

#include "serve/gateway/call.h"
#include "util/text.h"

/* Linux takes no longer argument. */
#define ARGUMENT_MAX (128 * KIB - 1)

/* In protobuf's JSON, null stands for a field that is left out. */
static const cJSON *field(const cJSON *object, const char *key)
{
	const cJSON *value = json_get(object, key);

	return cJSON_IsNull(value) ? NULL : value;
}

static bool check_fields(const cJSON *object, const char *name, const char *const *known,
			 struct err *err)
{
	if (!cJSON_IsObject(object))
		return err_set(err, ERR_INVALID, "%s must be an object", name);

	const char *unknown = json_unknown_key(object, known);

	return !unknown || err_set(err, ERR_INVALID, "esq does not know the field '%.64s' of %s",
				   unknown, name);
}

/* An empty text counts as none. */
static bool read_text(const cJSON *object, const char *key, const char **text, struct err *err)
{
	const cJSON *value = field(object, key);

	if (value && !json_string(value))
		return err_set(err, ERR_INVALID, "%s must be a string with no NUL", key);
	if (value && *json_string(value))
		*text = json_string(value);
	return true;
}

static bool read_config(struct start_request *request, const cJSON *config, const char *cwd,
			struct err *err)
{
	const cJSON *args = field(config, "args");
	const char *program = NULL;

	if (!check_fields(config, "process", STRINGS("cmd", "args", "envs", "cwd"), err) ||
	    !read_text(config, "cmd", &program, err) || !read_text(config, "cwd", &cwd, err))
		return false;
	if (!program)
		return err_set(err, ERR_INVALID, "cmd must name a program");
	strlist_add(&request->argv, program);
	if (args && !json_strings(args, &request->argv))
		return err_set(err, ERR_INVALID, "args must be a list of strings with no NUL");
	if (!cwd || streq(cwd, "~"))
		cwd = "~/";
	request->cwd = xasprintf("%s%s", cwd[0] == '/' || skip_prefix(cwd, "~/") ? "" : "~/", cwd);
	return !field(config, "envs") || field_env(config, "envs", &request->env, err);
}

/* The SDKs pass a command as one argument. A shell can take a long one in parts, and join them. */
static void split_long_script(struct strlist *argv)
{
	const char *slash = strrchr(argv->items[0], '/');
	size_t last = argv->count - 1, len = strlen(argv->items[last]);

	if (len <= ARGUMENT_MAX || last < 2 || !streq(argv->items[last - 1], "-c") ||
	    !word_is_listed(slash ? slash + 1 : argv->items[0], "bash sh dash ash"))
		return;

	AUTO(free) char *script = take_ptr(&argv->items[last]);
	struct buf joiner = { 0 };

	buf_add_str(&joiner, "eval \"set --; ");
	strlist_add(argv, argv->items[0]);
	for (size_t at = 0, part; at < len; at += part) {
		part = utf8_valid_prefix(script + at, MIN(len - at, ARGUMENT_MAX));
		strlist_add_owned(argv, xstrndup(script + at, part));
		buf_printf(&joiner, "${%zu}", argv->count - last - 2);
	}
	buf_add_byte(&joiner, '"');
	argv->items[last] = buf_detach(&joiner);
}

bool start_request_parse(struct start_request *request, const cJSON *message, const char *workdir,
			 struct err *err)
{
	struct process_spec *spec = &request->spec;
	const cJSON *config = field(message, "process"), *has_stdin = field(message, "stdin");
	AUTO(buf_release) struct buf note = { 0 };
	const char *tag = NULL;

	if (!check_fields(message, "Start", STRINGS("process", "pty", "tag", "stdin"), err) ||
	    !read_config(request, config, workdir, err) || !read_text(message, "tag", &tag, err))
		return false;
	if (tag && strlen(tag) > JOB_TAG_MAX)
		return err_set(err, ERR_INVALID, "a tag has %d bytes at most", JOB_TAG_MAX);
	if (has_stdin && !cJSON_IsBool(has_stdin))
		return err_set(err, ERR_INVALID, "stdin must be true or false");
	spec->tty = field(message, "pty") != NULL;
	if (spec->tty && !read_terminal_size(message, spec, err))
		return false;
	split_long_script(&request->argv);

	/* The guest keeps it for List, since the gateway keeps nothing. */
	json_print(&note, config);
	spec->note = request->note = note.len <= JOB_NOTE_MAX ? buf_detach(&note) : NULL;
	spec->tag = request->tag = tag ? xstrdup(tag) : NULL;
	spec->action = JOB_RUN;
	spec->argv = strlist_vector(&request->argv);
	spec->env = strlist_vector(&request->env);
	spec->cwd = request->cwd;
	spec->pipe_stdin = !spec->tty && !cJSON_IsFalse(has_stdin);
	return true;
}

void start_request_release(struct start_request *request)
{
	strlist_release(&request->argv);
	strlist_release(&request->env);
	free(request->cwd);
	free(request->tag);
	free(request->note);
}

/* A job that was started in another way, or was too long to note, has only its first words. */
static cJSON *config_of_job(const cJSON *job)
{
	const char *note = json_string(json_get(job, "note"));
	struct err ignored = { 0 };
	AUTO(cJSON_Delete) cJSON *noted = note ? json_parse(note, strlen(note), &ignored) : NULL;
	AUTO(start_request_release) struct start_request checked = { 0 };
	AUTO(strlist_release) struct strlist words = { 0 };

	if (noted && read_config(&checked, noted, NULL, &ignored))
		return take_ptr(&noted);

	cJSON *config = cJSON_CreateObject();

	if (json_strings(json_get(job, "command"), &words) && words.count) {
		json_add_string(config, "cmd", words.items[0]);
		json_add_strings(config, "args", strlist_vector(&words) + 1);
	}
	return config;
}

cJSON *process_info_of_job(const cJSON *job)
{
	const char *tag = json_string(json_get(job, "tag"));
	cJSON *info = cJSON_CreateObject();
	int64_t pid = 0;

	json_int(json_get(job, "pid"), 1, INT32_MAX, &pid);
	json_add_int(info, "pid", pid);
	if (tag)
		json_add_string(info, "tag", tag);
	json_add(info, "config", config_of_job(job));
	return info;
}

char *read_job_name(const cJSON *message, struct err *err)
{
	const cJSON *selector = field(message, "process");
	const char *tag = json_string(field(selector, "tag"));
	int64_t pid;

	if (!field(selector, "tag") && json_int(field(selector, "pid"), 0, UINT32_MAX, &pid))
		return xasprintf(JOB_BY_PID "%" PRId64, pid);
	if (!field(selector, "pid") && tag && strlen(tag) <= JOB_TAG_MAX)
		return xasprintf(JOB_BY_TAG "%s", tag);
	err_set(err, ERR_INVALID, "process must have either a pid or a tag");
	return NULL;
}

bool read_input(const cJSON *message, struct buf *bytes, struct err *err)
{
	const cJSON *input = field(message, "input");
	const cJSON *piped = field(input, "stdin"), *typed = field(input, "pty");
	const char *text = json_string(piped ? piped : typed);

	return (text && !(piped && typed) && base64_decode(bytes, text, strlen(text))) ||
	       err_set(err, ERR_INVALID, "input must have either stdin or pty, in padded base64");
}

bool read_terminal_size(const cJSON *message, struct process_spec *spec, struct err *err)
{
	const cJSON *pty = field(message, "pty"), *size = field(pty, "size");
	int64_t rows = 0, columns = 0;

	if (!cJSON_IsObject(pty) || (size && !cJSON_IsObject(size)) ||
	    (field(size, "rows") && !json_int(field(size, "rows"), 0, UINT16_MAX, &rows)) ||
	    (field(size, "cols") && !json_int(field(size, "cols"), 0, UINT16_MAX, &columns)))
		return err_set(err, ERR_INVALID, "pty must have a size with rows and cols up to %d",
			       UINT16_MAX);
	spec->rows = (unsigned)rows;
	spec->columns = (unsigned)columns;
	return true;
}

bool read_signal(const cJSON *message, enum guest_signal *signal, struct err *err)
{
	const char *name = json_string(field(message, "signal"));
	int64_t number = 0;

	json_int(field(message, "signal"), GUEST_SIGKILL, GUEST_SIGTERM, &number);
	if (number == GUEST_SIGKILL || (name && streq(name, "SIGNAL_SIGKILL")))
		*signal = GUEST_SIGKILL;
	else if (number == GUEST_SIGTERM || (name && streq(name, "SIGNAL_SIGTERM")))
		*signal = GUEST_SIGTERM;
	else
		return err_set(err, ERR_INVALID, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	return true;
}
