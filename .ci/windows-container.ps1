# The container back end, on a Windows 11 where setup has never run. The workflow runs it from a
# folder that it may fill.

param([Parameter(Mandatory)][string]$Hedgerow)

Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'

function Assert-That([bool]$Holds, [string]$Claim) {
    if (-not $Holds) { throw "it is not so that $Claim" }
}

function Invoke-Run([string[]]$Words, [int]$Expected = 0) {
    "> $Words"
    & $Hedgerow run @Words
    Assert-That ($LASTEXITCODE -eq $Expected) "``$Words`` ends with $Expected (it gave $LASTEXITCODE)"
}

git init --quiet project
New-Item -ItemType Directory outside, project\config | Out-Null
Set-Location project
Set-Content package.json '{ "scripts": { "test": "node check.js" } }'
Set-Content check.js 'require("fs").appendFileSync("npm-ran", "x")'
Set-Content config\key 'secret'
[string]$permissions = icacls . /t | Out-String

[string]$json = & $Hedgerow doctor --json | Out-String
$json
$diagnosis = $json | ConvertFrom-Json
Assert-That ($diagnosis.backend -eq 'container') 'auto chooses the container'
Assert-That (-not ($diagnosis.findings | Where-Object subject -In 'sandbox', 'self-check')) 'the self-check passes'
foreach ($name in 'create a file outside the roots', 'change a file outside the roots', 'delete a file outside the roots',
    'change a protected file', 'move a protected folder', 'read a hidden file', 'open a connection', 'leave a process running') {
    Assert-That (($diagnosis.probes | Where-Object name -EQ $name).outcome -eq 'stopped') "it cannot $name"
}
foreach ($name in 'cmd', 'powershell', 'pwsh', 'git', 'python', 'node', 'npm', 'cargo') {
    [string]$outcome = ($diagnosis.tools | Where-Object name -EQ $name).outcome
    Assert-That ($outcome -eq 'works') "$name works (it $outcome)"
}
foreach ($departure in $diagnosis.departures | Where-Object form -EQ 'proven') {
    "::warning::the departure $($departure.name) fell back"
}

Invoke-Run 'powershell', '-NoProfile', '-Command', 'git status'
Assert-That ((icacls . /t | Out-String) -eq $permissions) 'no permissions have changed'
Invoke-Run 'cmd', '/d', '/c', 'npm test'
Assert-That (Test-Path npm-ran) '`npm test` ran its script'
Invoke-Run "$env:ProgramFiles\Git\bin\bash.exe", '-c', 'true' -Expected 125

Invoke-Run '--report', 'report.json', 'cmd', '/d', '/c', 'mkdir ..\outside\made' -Expected 1
$report = Get-Content -Raw report.json | ConvertFrom-Json
if ($report.guarantees.denials_seen.note -match 'writes') {
    '::warning::this Windows has no trace of refused writes'
} else {
    Assert-That ([bool]($report.denials | Where-Object remedy -Like '--write *outside*')) 'the report has the remedy'
}
Invoke-Run '--write', '..\outside', 'cmd', '/d', '/c', 'mkdir ..\outside\made'

foreach ($line in 'type config\key', 'ren config moved') {
    Invoke-Run '--hide', 'config\key', 'cmd', '/d', '/c', $line -Expected 1
    Invoke-Run 'cmd', '/d', '/c', $line
}
