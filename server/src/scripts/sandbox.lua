-- Builds all that a script can see. Nothing here reaches a file, a process or the network, and
-- nothing that a script can change outlives it.
--
-- It returns the table behind the globals, the table behind `redis`, and the function that runs
-- a script.
local host = ...
local G, error, next, setmetatable, tostring, type = _G, error, next, setmetatable, tostring, type
local raw_pcall, raw_xpcall, raw_rawset, raw_resume = pcall, xpcall, rawset, coroutine.resume
local raw_loadstring, raw_collect = loadstring, collectgarbage

-- Lua makes these messages for a coroutine while no handler is in place, and ends the process if
-- that finds no memory. A string that exists already needs none.
host.reserved = { "C stack overflow", "cannot resume non-suspended coroutine", "error in error handling" }

local sealed = {}

local function refuse_change()
    error("Attempt to modify a readonly table", 2)
end

local function seal(contents, shell)
    shell = shell or {}
    sealed[shell] = true
    return setmetatable(shell, { __index = contents, __newindex = refuse_change, __metatable = false })
end

local globals = {}
for _, name in ipairs({
    "_VERSION", "assert", "error", "getmetatable", "ipairs", "next", "pairs", "rawequal", "rawget",
    "select", "setmetatable", "tonumber", "tostring", "type", "unpack",
}) do
    globals[name] = G[name]
end

function globals.rawset(target, key, value)
    if sealed[target] then
        error("Attempt to modify a readonly table", 2)
    end
    return raw_rawset(target, key, value)
end

-- Compiled code is not checked when it is loaded, and could do anything.
function globals.loadstring(text, name)
    if type(text) ~= "string" or text:byte() == 27 then
        return nil, "only text can be loaded"
    end
    return raw_loadstring(text, name)
end

function globals.collectgarbage(action)
    return raw_collect(action == "count" and action or "collect")
end

-- Whatever catches errors passes on the one that stops the script.
local function settle(ok, ...)
    if ok then
        return ok, ...
    end
    host.check()
    local problem = host.unwrap((...))
    return false, type(problem) == "table" and type(problem.err) == "string" and problem.err or problem
end

function globals.pcall(...)
    return settle(raw_pcall(...))
end

function coroutine.resume(...)
    return settle(raw_resume(...))
end

local function checked(...)
    host.check()
    return ...
end

function globals.xpcall(work, handler)
    return checked(raw_xpcall(work, function(problem)
        -- The watchdog cannot interrupt the handler of its own error.
        if raw_pcall(host.check) then
            return handler(host.unwrap(problem))
        end
    end))
end

-- Matching recurses for each item of a pattern, with no limit of its own.
for _, name in ipairs({ "find", "gfind", "gmatch", "gsub", "match" }) do
    local search = string[name]
    string[name] = function(text, pattern, ...)
        local _, is_plain = ...
        is_plain = is_plain and name == "find"
        if type(pattern) == "string" and #pattern > 10000 and not is_plain then
            error("a pattern may have at most 10000 bytes", 2)
        end
        return search(text, pattern, ...)
    end
end
string.dump = nil
getmetatable("").__metatable = false

local redis = host.redis
redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING = 0, 1, 2, 3
redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3

function redis.status_reply(status)
    return type(status) == "string" and { ok = status } or { err = "ERR wrong number or type of arguments" }
end

function redis.error_reply(message)
    if type(message) ~= "string" then
        return { err = "ERR wrong number or type of arguments" }
    end
    message = message:gsub("^%-", "")
    return { err = message:find(" ", 1, true) and message or "ERR " .. message }
end

-- Standbys always get a script's effects, and never its text.
function redis.replicate_commands()
    return true
end

function redis.set_repl() end

for name, library in pairs({
    bit = host.bit, cjson = host.cjson, coroutine = coroutine, math = math, redis = redis,
    string = string, table = table,
}) do
    globals[name] = seal(library)
end

setmetatable(globals, {
    __index = function(_, name)
        error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
    end,
})
for name in next, G do
    G[name] = nil
end
globals._G = seal(globals, G)

return globals, redis, function(script)
    -- `table.insert` ignores metatables, so the last script may have written into a sealed table.
    for shell in next, sealed do
        for key in next, shell do
            shell[key] = nil
        end
    end
    return raw_xpcall(script, host.describe)
end
