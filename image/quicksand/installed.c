#include "image/quicksand/installed.h"

#include <glob.h>
#include <string.h>

#include "util/files.h"

#define SITE "/lib/python*/site-packages"

/*
 * The patterns start at a variable's folder. A project's .venv counts only once it is activated:
 * a guest may have written it, and what is found here ends up in the cache of all projects.
 */
static const struct place {
	const char *variable; /* NULL for the root */
	const char *pattern;
} places[] = {
	{ "VIRTUAL_ENV", SITE },
	{ "CONDA_PREFIX", SITE },
	{ "PIPX_HOME", "/venvs/*" SITE },
	{ "UV_TOOL_DIR", "/*" SITE },
	{ "PYTHONUSERBASE", SITE },
	{ "XDG_DATA_HOME", "/pipx/venvs/*" SITE },
	{ "XDG_DATA_HOME", "/uv/tools/*" SITE },
	{ "HOME", "/.local/share/pipx/venvs/*" SITE },
	{ "HOME", "/.local/pipx/venvs/*" SITE },
	{ "HOME", "/Library/Application Support/pipx/venvs/*" SITE },
	{ "HOME", "/.local/share/uv/tools/*" SITE },
	{ "HOME", "/.local" SITE },
	{ "HOME", "/Library/Python/*/lib/python/site-packages" },
	{ NULL, "/usr/local/lib/python*/*-packages" },
};

static void add_matches(const char *folder, const char *pattern, const char *record,
			struct strlist *sites)
{
	AUTO(buf_release) struct buf whole = { 0 };
	glob_t found = { 0 };

	for (const char *at = folder; *at; at++) {
		if (strchr("*?[\\", *at))
			buf_add_byte(&whole, '\\');
		buf_add_byte(&whole, *at);
	}
	buf_printf(&whole, "%s/%s", pattern, record);
	if (glob(buf_str(&whole), 0, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			strlist_add_owned(sites, path_parent(found.gl_pathv[i]));
	globfree(&found);
}

/* Whatever installed Quicksand's command put it in PREFIX/bin, or linked to it there. */
static void add_beside_command(const char *record, struct strlist *sites)
{
	AUTO(free) char *command = path_find_program("quicksand");
	AUTO(free) char *real = command ? realpath(command, NULL) : NULL;
	AUTO(free) char *bin = real ? path_parent(real) : NULL;
	AUTO(free) char *prefix = bin ? path_parent(bin) : NULL;

	if (prefix)
		add_matches(prefix, SITE, record, sites);
}

void installed_find(const struct wheel *wheel, struct strlist *sites)
{
	AUTO(free) char *module = wheel_module(wheel);
	AUTO(free) char *record = xasprintf("%s-%s.dist-info", module, wheel->version);

	add_beside_command(record, sites);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		const char *folder = places[i].variable ? getenv(places[i].variable) : "";

		if (!places[i].variable || (folder && folder[0] == '/'))
			add_matches(folder, places[i].pattern, record, sites);
	}
}
