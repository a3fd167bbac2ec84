#include "cmd/coding_agents/write_setup.h"

#include <sys/stat.h>

#include "cmd/cli/output.h"
#include "cmd/coding_agents/agents.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define CODEX_DIR "codex"

enum {
	POLICY,
	CLAUDE,
	CODEX_CONFIG,
	CODEX_ENVIRONMENTS,
	PI,
	FILE_COUNT,
};

static const char *const names[FILE_COUNT] = {
	[POLICY] = "proxy.json",
	[CLAUDE] = "claude-settings.json",
	[CODEX_CONFIG] = CODEX_DIR "/config.toml",
	[CODEX_ENVIRONMENTS] = CODEX_DIR "/environments.toml",
	[PI] = "pi.sh",
};

static void compose_policy(struct buf *text)
{
	AUTO(cJSON_Delete) cJSON *policy = cJSON_CreateObject();
	cJSON *rules = json_add_array(policy, "allow");
	const char *const *origins = STRINGS("https://registry.npmjs.org", "https://pypi.org",
					     "https://files.pythonhosted.org");

	for (; *origins; origins++) {
		cJSON *rule = json_add_object(rules, NULL);

		json_add_string(rule, "origin", *origins);
		json_add_strings(rule, "methods", STRINGS("GET", "HEAD"));
	}
	json_print_indented(text, policy);
}

static void compose_codex(struct buf *texts, const char *url, bool terminals)
{
	AUTO(strlist_release) struct strlist lines = { 0 };
	AUTO(free) char *address = codex_url(url, terminals);

	codex_settings(&lines, terminals);
	buf_add_str(&texts[CODEX_CONFIG],
		    "# Safe only beside environments.toml, which sends every command to the VM.\n");
	for (size_t i = 0; i < lines.count; i++)
		buf_printf(&texts[CODEX_CONFIG], "%s\n", lines.items[i]);
	buf_printf(&texts[CODEX_ENVIRONMENTS],
		   "default = \"esq\"\ninclude_local = false\n\n"
		   "[[environments]]\nid = \"esq\"\nurl = \"%s\"\n",
		   address);
}

static void compose_pi(struct buf *text, const char *url)
{
	buf_add_str(text, "#!/bin/sh\nexec pi");
	for (const char *const *word = STRINGS(PI_OPTIONS); *word; word++)
		buf_printf(text, " %s", *word);
	buf_printf(text,
		   " \"${" PI_EXTENSION_VARIABLE
		   ":?set it to your copy of external-sandbox-pi}\" \\\n"
		   "\t--sandbox-url %s \"$@\"\n",
		   url);
}

static bool compose(struct buf *texts, uint16_t port, bool terminals, struct err *err)
{
	AUTO(free) char *url = xasprintf("http://127.0.0.1:%u", port);
	AUTO(free) char *project = getcwd(NULL, 0);

	if (!project)
		return err_sys(err, errno, "cannot find the current directory");

	AUTO(cJSON_Delete) cJSON *claude = claude_settings(url, project, NULL, err);

	if (!claude)
		return false;
	compose_policy(&texts[POLICY]);
	json_print_indented(&texts[CLAUDE], claude);
	compose_codex(texts, url, terminals);
	compose_pi(&texts[PI], url);
	return true;
}

/* A NULL text stands for a directory. */
static bool check_place(const char *path, const struct buf *text, struct err *err)
{
	AUTO(buf_release) struct buf present = { 0 };
	const char *obstacle = "it has other content";
	struct stat info;

	if (lstat(path, &info) < 0)
		return errno == ENOENT || err_sys(err, errno, "cannot write %s", path);
	if (S_ISLNK(info.st_mode))
		obstacle = "it is a symlink";
	else if (text ? !S_ISREG(info.st_mode) : !S_ISDIR(info.st_mode))
		obstacle = text ? "it is not a regular file" : "it is not a directory";
	else if (!text || (read_text_file(path, MIB, &present, err) && present.len == text->len &&
			   streq(buf_str(&present), buf_str(text))))
		return true;
	err_set(err, ERR_CONFLICT, "cannot write %s: %s", path, obstacle);
	return err_hint(err, "nothing was written; move it away, or choose another directory");
}

static bool write_files(const char *dir, const struct buf *texts, struct strlist *paths,
			struct err *err)
{
	AUTO(free) char *codex_dir = path_join(dir, CODEX_DIR);

	if (!check_place(dir, NULL, err) || !check_place(codex_dir, NULL, err))
		return false;
	for (size_t i = 0; i < FILE_COUNT; i++) {
		strlist_add_owned(paths, path_join(dir, names[i]));
		if (!check_place(paths->items[i], &texts[i], err))
			return false;
	}
	if (!make_dirs(codex_dir, err))
		return false;

	/* Backwards, so that Codex's config.toml is never there without its environments. */
	for (size_t i = FILE_COUNT; i-- > 0;)
		if (!path_exists(paths->items[i]) &&
		    !write_file_atomic(paths->items[i], texts[i].data, texts[i].len,
				       i == PI ? 0755 : 0644, err))
			return false;
	return true;
}

static void announce(const char *dir, const struct strlist *paths, uint16_t port)
{
	AUTO(cJSON_Delete) cJSON *line = cJSON_CreateObject();
	AUTO(buf_release) struct buf quoted = { 0 };

	json_add_string(line, "event", "setup");
	json_add_string(line, "directory", dir);
	json_add_strings(line, "files", strlist_vector(paths));
	print_json(line);
	text_add_shell_quoted(&quoted, dir);
	report_note("start the server: esq serve --port %u --mount-rw . --preserve-paths "
		    "--proxy-config %s/%s",
		    port, quoted.data, names[POLICY]);
	report_note("then Claude Code: claude --settings %s/%s", quoted.data, names[CLAUDE]);
	report_note("or Codex: CODEX_HOME=%s/" CODEX_DIR " codex", quoted.data);
	report_note("or Pi: %s/%s", quoted.data, names[PI]);
}

bool write_setup(const struct args *args, uint16_t port, struct err *err)
{
	AUTO(free) char *dir = path_absolute(args_value(args, "write-setup"), err);
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct buf texts[FILE_COUNT] = { { 0 } };

	if (!*args_value(args, "write-setup"))
		return err_set(err, ERR_USAGE, "--write-setup needs a directory's name");
	if (!port) {
		err_set(err, ERR_INVALID, "the settings need a port that is known beforehand");
		return err_hint(err, "give --port a number other than 0");
	}

	bool written = dir && compose(texts, port, args_flag(args, "codex-pty"), err) &&
		       write_files(dir, texts, &paths, err);

	if (written)
		announce(dir, &paths, port);
	for (size_t i = 0; i < FILE_COUNT; i++)
		buf_release(&texts[i]);
	return written;
}
