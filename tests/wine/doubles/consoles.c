/* Pseudo-consoles, and what changing consoles does to a process. */

#include "doubles.h"

static void ask(HANDLE input, HANDLE output, const char *question) {
    char answer[32] = "";
    DWORD count;
    WriteFile(output, question, strlen(question), &count, NULL);
    ReadFile(input, answer, sizeof answer - 1, &count, NULL);
    record_call("answer %s", answer);
}

/* Wine 8 does not know the flag that makes a console ask about the terminal. */
DOUBLE(CreatePseudoConsole)
static HRESULT WINAPI double_CreatePseudoConsole(COORD size, HANDLE input, HANDLE output,
                                                 DWORD flags, HPCON *console) {
    if (planned_failure("pseudo-console")) return E_ACCESSDENIED;
    put("session", "runner", "pseudo-console", "yes");
    if (flags & PSEUDOCONSOLE_INHERIT_CURSOR) {
        ask(input, output, "\x1b[6n");
        ask(input, output, "\x1b[c");
    }
    return CreatePseudoConsole(size, input, output, 0, console);
}

DOUBLE(ResizePseudoConsole)
static HRESULT WINAPI double_ResizePseudoConsole(HPCON console, COORD size) {
    record_call("ResizePseudoConsole %dx%d", size.X, size.Y);
    return S_OK;
}

static PHANDLER_ROUTINE last_handler;

DOUBLE(SetConsoleCtrlHandler)
static BOOL WINAPI double_SetConsoleCtrlHandler(PHANDLER_ROUTINE handler, BOOL add) {
    if (handler && add) last_handler = handler;
    return SetConsoleCtrlHandler(handler, add);
}

/* Windows drops a process's handlers when it leaves a console, and Wine does not. */
DOUBLE(FreeConsole)
static BOOL WINAPI double_FreeConsole(void) {
    if (last_handler) SetConsoleCtrlHandler(last_handler, FALSE);
    last_handler = NULL;
    return FreeConsole();
}
