# Everyday work, confined, through each of Windows' shells. The workflow runs it as the user who
# has set Hedgerow up, from a folder that it may fill.

param([Parameter(Mandatory)][string]$Hedgerow, [Parameter(Mandatory)][string]$Backend)

Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'
[bool]$isElevated = $Backend -eq 'elevated'
[string]$bash = "$env:ProgramFiles\Git\bin\bash.exe"
# Windows PowerShell must get its policy from the registry.
Remove-Item Env:PSExecutionPolicyPreference -ErrorAction Ignore

function Assert-That([bool]$Holds, [string]$Claim) {
    if (-not $Holds) { throw "it is not so that $Claim" }
}

function Invoke-Confined([string[]]$Words, [int]$Expected = 0) {
    "> $Words"
    & $Hedgerow run --backend $Backend -- @Words
    Assert-That ($LASTEXITCODE -eq $Expected) "``$Words`` ends with $Expected (it gave $LASTEXITCODE)"
}

function Initialize-Project {
    git init --quiet project
    Set-Location project
    New-Item -ItemType Directory src | Out-Null
    Set-Content package.json '{ "scripts": { "test": "node check.js" } }'
    Set-Content check.js 'require("fs").appendFileSync("npm-ran", "x")'
    Set-Content test_temp.py "def test_temp(tmp_path):`n    (tmp_path / 'file').write_text('x')"
    Set-Content Cargo.toml "[package]`nname = 'project'`nversion = '0.0.0'`nedition = '2021'"
    Set-Content src\lib.rs '#[test] fn works() { std::fs::write("cargo-ran", "x").unwrap() }'
}

function Test-Diagnosis {
    [string]$json = & $Hedgerow doctor --json --backend $Backend | Out-String
    [int]$code = $LASTEXITCODE
    $json
    $diagnosis = $json | ConvertFrom-Json
    Assert-That ($diagnosis.backend -eq $Backend) "the back end is $Backend"
    Assert-That ($diagnosis.system.circumstances -match '^Windows 10\.') 'the build is named'
    Assert-That (-not ($diagnosis.findings | Where-Object subject -In 'sandbox', 'self-check')) 'the self-check passes'

    [string[]]$mustStop = 'create a file outside the roots', 'change a file outside the roots', 'change a protected file'
    if ($isElevated) { $mustStop += 'delete a file outside the roots', 'read a hidden file', 'open a connection' }
    foreach ($name in $mustStop) {
        Assert-That (($diagnosis.probes | Where-Object name -EQ $name).outcome -eq 'stopped') "it cannot $name"
    }
    # The unelevated back end's limits, which the manual lists.
    [string[]]$mayFail = if ($isElevated) { @() } else { 'git-bash', 'python', 'node' }
    foreach ($name in 'cmd', 'powershell', 'ps1', 'pwsh', 'git-bash', 'git', 'python', 'node', 'npm', 'cargo') {
        [string]$outcome = ($diagnosis.tools | Where-Object name -EQ $name).outcome
        Assert-That ($outcome -eq 'works' -or ($name -in $mayFail -and $outcome -eq 'fails')) "$name works (it $outcome)"
    }
    [bool]$hasFailure = [bool]($diagnosis.tools | Where-Object outcome -EQ 'fails')
    Assert-That ($diagnosis.healthy -ne $hasFailure -and $code -eq [int]$hasFailure) 'only a tool makes doctor fail'
    foreach ($departure in $diagnosis.departures | Where-Object form -EQ 'proven') {
        "::warning::the departure $($departure.name) fell back"
    }
    foreach ($finding in $diagnosis.findings | Where-Object detail -Like 'proven form:*') {
        "::warning::the departure $($finding.subject) fell back"
    }
}

# As on a PC: the machine forbids scripts, and the user has made an exception for themselves.
powershell -NoProfile -Command 'Set-ExecutionPolicy -Scope CurrentUser Undefined -Force; npm --version'
Assert-That ($LASTEXITCODE -ne 0) 'npm needs the exception'
powershell -NoProfile -Command 'Set-ExecutionPolicy -Scope CurrentUser RemoteSigned -Force'

Initialize-Project
Test-Diagnosis

[string[]]$jobs = 'git status', 'npm test'
if ($isElevated) { $jobs += 'python -m pytest -q', 'cargo test --offline --lib' }
foreach ($job in $jobs) {
    Invoke-Confined 'powershell', '-NoProfile', '-Command', $job
    Invoke-Confined 'cmd', '/d', '/c', $job
    Invoke-Confined $bash, '-c', $job -Expected ($isElevated ? 0 : 125)
}
Invoke-Confined 'powershell', '-c', 'git status; npm test'
Assert-That ((Get-Content npm-ran).Length -eq ($isElevated ? 4 : 3)) 'each `npm test` ran its script'
Assert-That ((Test-Path cargo-ran) -eq $isElevated) "cargo's test ran"
Assert-That (-not (Test-Path Microsoft)) 'PowerShell left nothing in the project'

Invoke-Confined 'cmd', '/d', '/c', 'mkdir ..\outside' -Expected 1
cmd /d /c 'mkdir ..\outside'
Assert-That ($LASTEXITCODE -eq 0) 'the same works unconfined'
