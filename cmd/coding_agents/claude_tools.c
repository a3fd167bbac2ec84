#include "cmd/coding_agents/claude_tools.h"

#include <stdio.h>

#include "cmd/coding_agents/claude_settings.h"
#include "cmd/shell_prefix.h"
#include "serve/api/discovery.h"
#include "serve/client/path_map.h"
#include "serve/client/streams.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define WRITERS "Write", "Edit", "NotebookEdit", "EnterWorktree"
#define READERS "Read", "Glob", "Grep", "LSP"

#define INSTRUCTIONS_TIMEOUT_MS 120000
#define MAX_QUESTION (64 * MIB)
#define HOOK_REFUSES 2
#define SETTINGS_CHANGE "ConfigChange"

static const char print_instructions[] =
	"while :; do\n"
	"  for file in CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md .claude/rules/*.md; do\n"
	"    [ -f \"$file\" ] || continue\n"
	"    printf '\\nInstructions of the project, in %s:\\n\\n' \"$PWD/$file\"\n"
	"    cat \"$file\"\n"
	"  done\n"
	"  [ \"$PWD\" != / ] && cd .. || exit 0\n"
	"done\n";

enum limit {
	LIMIT_NONE,
	LIMIT_WRITING,
	LIMIT_ALL,
};

static enum limit limit_of(const cJSON *health)
{
	const cJSON *mount;

	if (json_get(health, "hidesFiles"))
		return LIMIT_ALL;
	cJSON_ArrayForEach(mount, json_get(health, "mounts"))
		if (!mount_writes_to_host(mount))
			return LIMIT_WRITING;
	return LIMIT_NONE;
}

static bool runs_no_hooks(const struct launch *launch)
{
	return strlist_contains(&launch->argv, "--bare") ||
	       strlist_contains(&launch->argv, "--safe-mode") || getenv("CLAUDE_CODE_SIMPLE") ||
	       getenv("CLAUDE_CODE_SAFE_MODE");
}

static void add_our_tools(struct launch *launch, const cJSON *env)
{
	AUTO(cJSON_Delete) cJSON *config = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };
	cJSON *server = json_add_object(json_add_object(config, "mcpServers"), "esq");

	/* Claude Code starts a server through the prefix, so `esq mcp` would land in the guest. */
	json_add_string(server, "command", json_string(json_get(env, "CLAUDE_CODE_SHELL_PREFIX")));
	json_add_strings(server, "args", STRINGS(SHELL_PREFIX_MCP_WORD));
	json_add_string(json_add_object(server, "env"), API_URL_VARIABLE,
			json_string(json_get(env, API_URL_VARIABLE)));
	json_print(&text, config);
	launch_insert(launch, 1, STRINGS("--mcp-config", text.data));
}

static void replace_tools(struct launch *launch, enum limit limit, bool hides, const cJSON *env)
{
	AUTO(strlist_release) struct strlist tools = { 0 };

	strlist_add_all(&tools, limit == LIMIT_ALL ? STRINGS(WRITERS, READERS) : STRINGS(WRITERS));

	/* A skill's file can be a link to a secret. */
	if (hides)
		strlist_add(&tools, "Skill");

	AUTO(free) char *list = strlist_join(&tools, ",");

	add_our_tools(launch, env);
	launch_insert(launch, 1, STRINGS("--disallowedTools", list));
}

/*
 * An @-mention, or a CLAUDE.md that imports or links to a secret, takes no tool. A rule against
 * reading every path would stop those, but also ls, cat and cd in Bash.
 */
static void stop_unasked_reads(cJSON *settings, const cJSON *mounts)
{
	cJSON *excluded = json_add_array(settings, "claudeMdExcludes");
	const cJSON *mount;

	json_add_string(json_get(settings, "env"), "CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
	cJSON_ArrayForEach(mount, mounts) {
		AUTO(free) char *folder = json_dup_string(json_get(mount, "hostPath"));

		for (char *at = folder; (at = strpbrk(at, "*[]{}()!+@|^$\\\""));)
			*at = '?';

		AUTO(free) char *pattern = path_join(folder, "**");

		json_add_string(excluded, NULL, pattern);
	}
}

/* Claude Code no longer reads the project's own, so the guest does. */
static bool pass_instructions(struct launch *launch, const struct target *target, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	const struct process_spec spec = {
		.argv = STRINGS("/bin/sh", "-c", print_instructions),
		.cwd = target->project,
		.timeout_ms = INSTRUCTIONS_TIMEOUT_MS,
		.max_output = MIB,
	};

	if (!task_run(client_spawn(target->client, &spec, err), NULL, 0, &text, err))
		return err_wrap(err, "cannot read the project's CLAUDE.md");
	if (!text.len)
		return true;

	AUTO(free) char *path = launch_file(target, "md", &text, err);

	if (path)
		launch_insert(launch, 1, STRINGS("--append-system-prompt-file", path));
	return path;
}

static cJSON *add_hook(cJSON *hooks, const char *event)
{
	cJSON *entry = json_add_object(json_add_array(hooks, event), NULL);
	cJSON *hook = json_add_object(json_add_array(entry, "hooks"), NULL);

	json_add_string(hook, "type", "command");
	json_add_string(hook, "command", SHELL_PREFIX_HOOK_WORD);
	return entry;
}

static void add_tool_hooks(cJSON *hooks)
{
	AUTO(strlist_release) struct strlist tools = { 0 };

	/* A skill's text can have @-mentions. */
	strlist_add_all(&tools, STRINGS(WRITERS, READERS, "Skill"));

	AUTO(free) char *matcher = strlist_join(&tools, "|");

	json_add_string(add_hook(hooks, "PreToolUse"), "matcher", matcher);
	add_hook(hooks, "UserPromptSubmit");
}

static void add_hooks(cJSON *settings, const cJSON *project, bool hides)
{
	cJSON *hooks = json_add_object(settings, "hooks");

	if (!hides)
		add_tool_hooks(hooks);

	/* Claude Code would reload these at once, and they can name programs for the host to run.
	 */
	if (mount_writes_to_host(project))
		json_add_string(add_hook(hooks, SETTINGS_CHANGE), "matcher",
				"project_settings|local_settings");
	if (hooks->child)
		json_add_bool(settings, "disableAllHooks", false);
}

bool claude_limit_and_set(struct launch *launch, const struct target *target, cJSON *settings,
			  struct err *err)
{
	const cJSON *project =
		mount_preserving(json_get(target->health, "mounts"), target->project);
	bool hides = json_get(target->health, "hidesFiles");
	enum limit limit = limit_of(target->health);

	/* The host's copy of such a project lacks the guest's changes. */
	if (json_get(project, "copyOnWrite") || runs_no_hooks(launch))
		limit = LIMIT_ALL;
	add_hooks(settings, project, hides);
	if (hides)
		stop_unasked_reads(settings, json_get(target->health, "mounts"));
	if (!claude_pass_settings(launch, target, settings, err) ||
	    (hides && !pass_instructions(launch, target, err)))
		return false;
	if (limit != LIMIT_NONE)
		replace_tools(launch, limit, hides, json_get(settings, "env"));
	return true;
}

/* The least limit under which what is asked about must not happen, if any. */
static enum limit forbidding_limit(const cJSON *question)
{
	const char *prompt = json_string(json_get(question, "prompt"));
	const char *tool = json_string(json_get(question, "tool_name"));

	if (prompt)
		return *prompt == '/' || strchr(prompt, '@') ? LIMIT_ALL : LIMIT_NONE;
	for (const char *const *reader = STRINGS(READERS, "Skill"); tool && *reader; reader++)
		if (streq(tool, *reader))
			return LIMIT_ALL;
	return LIMIT_WRITING;
}

int claude_answer_hook(const struct client *client)
{
	AUTO(buf_release) struct buf text = { 0 };
	struct err err;

	for (ssize_t got = 1; got > 0 && text.len < MAX_QUESTION;) {
		got = read_full(STDIN_FILENO, buf_reserve(&text, 64 * KIB), 64 * KIB);
		buf_commit(&text, got > 0 ? (size_t)got : 0);
	}

	AUTO(cJSON_Delete) cJSON *question = json_parse(buf_str(&text), text.len, &err);
	const char *event = json_string(json_get(question, "hook_event_name"));
	enum limit forbidding = forbidding_limit(question);

	if (event && streq(event, SETTINGS_CHANGE)) {
		fputs("esq: the guest can write the project's settings, so a change counts only "
		      "once you connect again; read it first.\n",
		      stderr);
		return HOOK_REFUSES;
	}
	if (forbidding == LIMIT_NONE)
		return 0;

	AUTO(cJSON_Delete) cJSON *health = client_request(client, "GET", "/health", NULL, &err);

	if (health && limit_of(health) < forbidding)
		return 0;
	if (health)
		fputs("esq: the sandbox now has hidden paths or a read-only mount, so file tools, "
		      "skills and @-mentions, which act on the host, are refused. Use Bash, or "
		      "connect again to get esq's file tools.\n",
		      stderr);
	else
		fprintf(stderr, "esq: cannot tell what the sandbox hides: %s\n", err.message);
	return HOOK_REFUSES;
}
