#include "serve/api/process_wire.h"

#include "sandbox/errors.h"
#include "serve/api/session.h"
#include "util/text.h"

static const struct {
	const char *key;
	size_t offset;
} switches[] = {
	{ "envIsWhole", offsetof(struct process_spec, env_is_whole) },
	{ "stdin", offsetof(struct process_spec, pipe_stdin) },
	{ "mergeStderr", offsetof(struct process_spec, merge_stderr) },
	{ "detach", offsetof(struct process_spec, detach) },
	{ "tty", offsetof(struct process_spec, tty) },
};

static const char *const failure_names[] = {
	[FAILED_BACKEND] = "backend",
	[FAILED_CWD] = "cwd",
	[FAILED_EXEC] = "exec",
};

static const char *const action_names[JOB_ACTIONS] = {
	[JOB_LOGS] = "logs",     [JOB_FOLLOW] = "follow",
	[JOB_ATTACH] = "attach", [JOB_WAIT] = "wait",
	[JOB_KILL] = "kill",     [JOB_SIGNAL] = "signal",
	[JOB_WRITE] = "write",   [JOB_END_INPUT] = "endInput",
	[JOB_RESIZE] = "resize", [JOB_LISTEN] = "listen",
	[JOB_RUN] = "run",
};

void wire_send_data(struct websocket *ws, enum wire_stream stream, const void *data, size_t len)
{
	websocket_send_tagged(ws, (uint8_t)stream, data, len);
}

void wire_give_credit(struct websocket *ws, enum wire_stream stream, size_t *owed, size_t len)
{
	*owed += len;
	if (*owed < WIRE_WINDOW / 4)
		return;

	cJSON *message = message_new("credit");

	json_add_int(message, "stream", stream);
	json_add_int(message, "bytes", (int64_t)*owed);
	message_send(ws, message);
	*owed = 0;
}

/* Arguments, variables and paths are bytes, and JSON strings can hold only UTF-8. */
static void add_word(cJSON *parent, const char *key, const char *word)
{
	AUTO(buf_release) struct buf encoded = { 0 };

	if (utf8_valid(word, strlen(word))) {
		json_add_string(parent, key, word);
		return;
	}
	base64_encode(&encoded, word, strlen(word));
	json_add_string(json_add_object(parent, key), "base64", encoded.data);
}

static void add_words(cJSON *message, const char *key, const char *const *words)
{
	cJSON *array = json_add_array(message, key);

	for (; words && *words; words++)
		add_word(array, NULL, *words);
}

void wire_spec_to_json(cJSON *message, const struct process_spec *spec)
{
	add_words(message, "argv", spec->argv);
	add_words(message, "env", spec->env);
	if (spec->arg0)
		add_word(message, "arg0", spec->arg0);
	if (spec->user)
		add_word(message, "user", spec->user);
	if (spec->cwd)
		add_word(message, "cwd", spec->cwd);
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		if (*(const bool *)((const char *)spec + switches[i].offset))
			json_add_bool(message, switches[i].key, true);
	json_add_int(message, "rows", spec->rows);
	json_add_int(message, "columns", spec->columns);
	json_add_int(message, "timeoutMs", spec->timeout_ms);
	json_add_int(message, "maxOutputBytes", (int64_t)spec->max_output);

	/* Only if needed, for an owner that was running before an upgrade. */
	if (spec->grace_ms && (spec->timeout_ms || spec->action))
		json_add_int(message, "graceMs", spec->grace_ms);
	if (spec->action) {
		json_add_string(message, "action", action_names[spec->action]);
		json_add_int(message, "signal", spec->signal);
	}
	if (spec->job)
		add_word(message, "job", spec->job);
	if (spec->tag)
		add_word(message, "tag", spec->tag);
	if (spec->note)
		add_word(message, "note", spec->note);
}

/* Each reader below removes its field, so that what is left over is unknown. */
struct reader {
	cJSON *fields;
	struct wire_spec *wire;
	const char *bad_key;
};

static cJSON *take_field(struct reader *reader, const char *key)
{
	return cJSON_DetachItemFromObjectCaseSensitive(reader->fields, key);
}

static bool parse_word(const cJSON *value, struct strlist *words)
{
	const char *encoded = json_string(json_get(value, "base64"));
	AUTO(buf_release) struct buf word = { 0 };

	if (encoded ? !base64_decode(&word, encoded, strlen(encoded)) : !json_bytes(value, &word))
		return false;
	strlist_add(words, buf_str(&word));
	return strlen(buf_str(&word)) == word.len;
}

static const char *read_word(struct reader *reader, const char *key)
{
	AUTO(cJSON_Delete) cJSON *value = take_field(reader, key);
	struct strlist *others = &reader->wire->others;

	if (value && parse_word(value, others))
		return others->items[others->count - 1];
	if (value)
		reader->bad_key = key;
	return NULL;
}

static const char *const *read_words(struct reader *reader, const char *key, struct strlist *words)
{
	AUTO(cJSON_Delete) cJSON *array = take_field(reader, key);
	const cJSON *value;

	if (array && !cJSON_IsArray(array))
		reader->bad_key = key;
	cJSON_ArrayForEach(value, array)
		if (!parse_word(value, words))
			reader->bad_key = key;
	return strlist_vector(words);
}

static int64_t read_number(struct reader *reader, const char *key, int64_t max)
{
	AUTO(cJSON_Delete) cJSON *value = take_field(reader, key);
	int64_t number = 0;

	if (value && !json_int(value, 0, max, &number))
		reader->bad_key = key;
	return number;
}

static bool read_switch(struct reader *reader, const char *key)
{
	AUTO(cJSON_Delete) cJSON *value = take_field(reader, key);

	if (value && !cJSON_IsBool(value))
		reader->bad_key = key;
	return cJSON_IsTrue(value);
}

static void read_action(struct reader *reader, struct process_spec *spec)
{
	const char *action = read_word(reader, "action");

	spec->job = read_word(reader, "job");
	spec->tag = read_word(reader, "tag");
	spec->note = read_word(reader, "note");
	spec->signal = (enum guest_signal)read_number(reader, "signal", 64);
	for (enum job_action each = 0; action && each < JOB_ACTIONS; each++)
		if (action_names[each] && streq(action, action_names[each]))
			spec->action = each;
	if (action ? !spec->action : spec->job != NULL)
		reader->bad_key = "action";
	else if (action && !spec->job != (spec->action == JOB_RUN))
		reader->bad_key = "job";
	else if ((spec->action == JOB_SIGNAL) != (spec->signal != 0))
		reader->bad_key = "signal";
	else if (action && spec->detach)
		reader->bad_key = "detach";
	else if (spec->tag && (spec->action != JOB_RUN || strlen(spec->tag) > JOB_TAG_MAX))
		reader->bad_key = "tag";
	else if (spec->note && (spec->action != JOB_RUN || strlen(spec->note) > JOB_NOTE_MAX))
		reader->bad_key = "note";
}

bool wire_spec_parse(struct wire_spec *wire, const cJSON *message, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *fields = cJSON_Duplicate(message, true);
	struct reader reader = { fields, wire };
	struct process_spec *spec = &wire->spec;

	spec->argv = read_words(&reader, "argv", &wire->argv);
	spec->env = read_words(&reader, "env", &wire->env);
	spec->arg0 = read_word(&reader, "arg0");
	spec->user = read_word(&reader, "user");
	spec->cwd = read_word(&reader, "cwd");
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		*(bool *)((char *)spec + switches[i].offset) =
			read_switch(&reader, switches[i].key);
	spec->rows = (unsigned)read_number(&reader, "rows", UINT16_MAX);
	spec->columns = (unsigned)read_number(&reader, "columns", UINT16_MAX);
	spec->timeout_ms = read_number(&reader, "timeoutMs", JSON_MAX_INT);
	spec->max_output = (uint64_t)read_number(&reader, "maxOutputBytes", JSON_MAX_INT);
	spec->grace_ms = read_number(&reader, "graceMs", JSON_MAX_INT);
	read_action(&reader, spec);
	wire->flow_control = read_switch(&reader, "flowControl");
	for (size_t i = 0; i < wire->env.count; i++)
		if (!strchr(wire->env.items[i], '='))
			reader.bad_key = "env";
	if (!reader.bad_key && !wire->argv.count == !spec->job)
		reader.bad_key = "argv";

	const char *unknown = json_unknown_key(fields, STRINGS("type"));

	if (unknown) {
		err_set(err, ERR_INVALID, "unknown field '%.64s'", unknown);
		return err_hint(err, "if esq was upgraded, restart the sandbox");
	}
	if (reader.bad_key)
		return err_set(err, ERR_INVALID, "the value of %s is not valid", reader.bad_key);
	return true;
}

void wire_spec_release(struct wire_spec *wire)
{
	strlist_release(&wire->argv);
	strlist_release(&wire->env);
	strlist_release(&wire->others);
}

void wire_failure_to_json(cJSON *message, const struct process_event *event)
{
	error_to_json(message, event->error);
	json_add_string(message, "cause", failure_names[event->failure]);
	json_add_int(message, "errno", event->error->sys_errno);
}

enum process_failure wire_failure_parse(const cJSON *message, struct err *err)
{
	const char *cause = json_string(json_get(message, "cause"));
	int64_t number = 0;

	error_from_json(err, ERR_FAILED, message);
	json_int(json_get(message, "errno"), 0, INT16_MAX, &number);
	err->sys_errno = (int)number;
	for (size_t i = 0; cause && i < ARRAY_SIZE(failure_names); i++)
		if (streq(cause, failure_names[i]))
			return (enum process_failure)i;
	return FAILED_BACKEND;
}
