// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.20;

interface Token {
    function transfer(address to, uint256 amount) external returns (bool);
    function transferFrom(address from, address to, uint256 amount) external returns (bool);
}

/// A stand-in for the ACP contract, with its ABI, for jobs that have no evaluator. It keeps a fee of 5%.
contract Escrow {
    enum Status { Open, Funded, Submitted, Completed, Rejected, Expired }

    struct Job {
        address client;
        Status status;
        address provider;
        uint48 expiredAt;
        address evaluator;
        address hook;
        uint256 budget;
        string description;
    }

    Token private immutable token;
    Job[] private jobs;
    /// Virtuals' SDK has a provider reject a funded job. ERC-8183 itself allows only the evaluator.
    bool private followsTheStandard;
    mapping(uint256 => bytes32) public deliverables;

    constructor(Token paymentToken) {
        token = paymentToken;
    }

    modifier when(uint256 id, Status status) {
        require(jobs[id].status == status, "wrong status");
        _;
    }

    modifier byParty(uint256 id) {
        require(msg.sender == jobs[id].provider || msg.sender == jobs[id].client, "not a party");
        _;
    }

    function getJob(uint256 id) external view returns (Job memory) {
        return jobs[id];
    }

    function createJob(address provider, address evaluator, uint256 expiredAt, string memory description, address hook)
        external
    {
        jobs.push(Job(msg.sender, Status.Open, provider, uint48(expiredAt), evaluator, hook, 0, description));
    }

    function setBudget(uint256 id, uint256 amount, bytes calldata) external when(id, Status.Open) byParty(id) {
        jobs[id].budget = amount;
    }

    function followTheStandard(bool strictly) external {
        followsTheStandard = strictly;
    }

    function reject(uint256 id, bytes32, bytes calldata) external byParty(id) {
        Job storage job = jobs[id];
        bool funded = job.status == Status.Funded;
        require(funded ? msg.sender == job.provider && !followsTheStandard : job.status == Status.Open, "may not");
        job.status = Status.Rejected;
        if (funded) require(token.transfer(job.client, job.budget));
    }

    function fund(uint256 id, uint256 expectedBudget, bytes calldata) external when(id, Status.Open) {
        require(msg.sender == jobs[id].client && expectedBudget == jobs[id].budget, "wrong funding");
        jobs[id].status = Status.Funded;
        require(token.transferFrom(msg.sender, address(this), expectedBudget));
    }

    function submit(uint256 id, bytes32 deliverable, bytes calldata) external when(id, Status.Funded) {
        require(msg.sender == jobs[id].provider, "not the provider");
        jobs[id].status = Status.Completed;
        deliverables[id] = deliverable;
        require(token.transfer(msg.sender, jobs[id].budget * 95 / 100));
    }
}
